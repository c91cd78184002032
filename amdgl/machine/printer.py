"""Writes the `Program` of a code object as assembly that `read_assembly` reads."""

import re
from collections import defaultdict
from collections.abc import Iterator

from amdgl.machine.program import KernelInfo, Program


def print_assembly(program: Program) -> str:
    target_id = ":".join((program.arch, *program.features))
    lines = [f'\t.amdgcn_target "amdgcn-amd-amdhsa--{target_id}"', *_code_lines(program)]
    for name in program.sections:
        lines += [f"\t.section {name}", *_data_lines(program, name)]
    for kernel in program.kernels.values():
        lines.append(f"\t.amdhsa_kernel {_quoted(kernel.name)}")
        lines += [f"\t\t.amdhsa_{key} {value}" for key, value in kernel.descriptor.items()]
        lines.append("\t.end_amdhsa_kernel")
    lines += ["\t.amdgpu_metadata", "amdhsa.kernels:"]
    for kernel in program.kernels.values():
        lines += _metadata_lines(kernel)
    return "\n".join([*lines, "\t.end_amdgpu_metadata", ""])


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\\n]', lambda match: f"\\{ord(match[0]):03o}", text) + '"'


def _code_lines(program: Program) -> Iterator[str]:
    labels = defaultdict(list)
    for name, index in program.labels.items():
        labels[index].append(f"{name if name.startswith('.L') else _quoted(name)}:")
    files: dict[str, int] = {}
    last = None
    for index, (instruction, (location, _)) in enumerate(zip(program.instructions, program.places)):
        yield from labels[index]
        if location and location != last:
            if location.file not in files:
                yield f"\t.file {files.setdefault(location.file, len(files) + 1)} {_quoted(location.file)}"
            yield f"\t.loc {files[location.file]} {location.line} {location.column}"
            last = location
        yield f"\t{instruction.text}"


def _data_lines(program: Program, section: str) -> Iterator[str]:
    contents, start = program.sections[section].contents, 0
    labels = sorted(
        (offset, name) for name, (home, offset) in program.data_symbols.items() if home == section
    )
    for end, name in [*labels, (len(contents), "")]:
        yield '\t.ascii "' + "".join(f"\\{byte:03o}" for byte in contents[start:end]) + '"'
        yield f"{name}:" if name else ""
        start = end


def _metadata_lines(kernel: KernelInfo) -> Iterator[str]:
    """Indented as LLVM does."""
    yield "  - .args:"
    for argument in kernel.arguments:
        yield f"      - .offset: {argument.offset}"
        yield f"        .size: {argument.size}"
        yield f"        .value_kind: {argument.kind}"
    for key, value in kernel.metadata.items():
        yield f"    .{key}:" if isinstance(value, tuple) else f"    .{key}: {value}"
        yield from (f"      - {item}" for item in value) if isinstance(value, tuple) else ()
