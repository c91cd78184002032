"""`amdgl-opt`: runs passes on IR, which are named as for `xdsl-opt` or as for `triton-opt`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from amdgl import __version__, pipeline
from amdgl.diagnostics import CompileError, InternalError, collect_remarks, reporting_faults
from amdgl.dialects import parse, print_module, read_source, verify
from amdgl.dialects.syntax.source import STANDARD_INPUT, split_chunks
from amdgl.files import write_files
from amdgl.plugins import context_with, find_pass, full_context
from amdgl.tools import expectations, triton_flags
from amdgl.tools.plugin_option import add_plugin_option, plugin_members
from amdgl.tools.running import exit_status
from amdgl.transforms import pass_names
from amdgl.transforms.base import set_target

_SWITCHES = {
    "--split-input-file": "treat each chunk between `// -----` lines by itself",
    "--verify-diagnostics": "compare errors with the expected-error comments of the input",
    "--verify-diagnostics=only-expected": "the same, but let errors pass that no comment expects",
    "--print-debuginfo": "print locations",
    "--print-op-generic": "print ops in generic form",
    "--allow-unregistered-dialect": "read unknown ops in generic form",
    "--disable-verify": "skip the verifier",
    "--print-between-passes": "print the IR after each pass, on standard error",
    "--time-passes": "print the time of each pass, on standard error",
}


def _argument_parser() -> ArgumentParser:
    parser = ArgumentParser("amdgl-opt", epilog=triton_flags.HELP, allow_abbrev=False)
    parser.description = "Runs passes on Triton IR."
    parser.add_argument("input_file", nargs="?", default="-", help="by default, standard input")
    parser.add_argument("-o", "--output-file", default="-", help="by default, standard output")
    parser.add_argument(
        "-p",
        "--passes",
        action="append",
        default=[],
        help=f"separated by commas: xDSL's, a plugin's, or {', '.join(pass_names())}",
    )
    parser.add_argument("-t", "--target", choices=("mlir", "llvm", "asm"), help="what to print")
    parser.add_argument("--arch", help="the target GPU, in place of the module's")
    parser.add_argument("-v", "--version", action="version", version=f"amdgl-opt {__version__}")
    add_plugin_option(parser)
    for switch, meaning in _SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=meaning, dest=_destination(switch))
    return parser


def _destination(switch: str) -> str:
    return switch.rpartition("=")[2].lstrip("-").replace("-", "_")


@dataclass(frozen=True)
class _Job:
    """What a command line asks to be done with each module."""

    flags: Namespace
    context: Context
    passes: Sequence[ModulePass]

    def run(self) -> int:
        """Give the exit status. A file is written only if every chunk succeeds."""
        path = self.flags.input_file
        text, filename = read_source(path), STANDARD_INPUT if path == "-" else path
        chunks = split_chunks(text) if self.flags.split_input_file else [text]
        outputs = [self._process_reporting(chunk, filename) for chunk in chunks]
        output = "// -----\n".join(each or "" for each in outputs)
        if self.flags.output_file == "-":
            sys.stdout.write(output)
        elif None not in outputs:
            write_files({Path(self.flags.output_file): output.encode()})
        return int(None in outputs)

    def _process_reporting(self, chunk: str, filename: str) -> str | None:
        """Print the diagnostics, and give the output unless they include an error."""
        output, errors = "", []
        with collect_remarks() as remarks:
            try:
                with reporting_faults(f"processing {filename}"):
                    output = self._process(chunk, filename)
            except CompileError as error:
                errors = [error]
        is_compared = self.flags.verify_diagnostics or self.flags.only_expected
        if is_compared and not any(isinstance(each, InternalError) for each in errors):
            mismatches = expectations.compare(chunk, filename, [*errors, *remarks])
            errors = [each for each in mismatches if not (self.flags.only_expected and each in errors)]
            remarks = []
        for diagnostic in [*remarks, *errors]:
            print(diagnostic, file=sys.stderr)
        return None if errors else output

    def _process(self, chunk: str, filename: str) -> str:
        module = parse(chunk, filename, self.context, verified=not self.flags.disable_verify)
        if self.flags.arch:
            set_target(module, self.flags.arch)
        self._apply_passes(module)
        if self.flags.target == "llvm":
            return pipeline.to_llvm(module)
        if self.flags.target == "asm":
            return pipeline.to_assembly(module)
        return print_module(module, self.flags.print_debuginfo, self.flags.print_op_generic)

    def _apply_passes(self, module: ModuleOp) -> None:
        observed = pipeline.Pipeline().timing() if self.flags.time_passes else pipeline.Pipeline()
        observed = observed.dumping() if self.flags.print_between_passes else observed
        for each in self.passes:
            with observed.observing(each.name, module):
                pipeline.apply_pass(each, self.context, module, verified=False)
            if not self.flags.disable_verify:
                with pipeline.blaming(each):
                    verify(module)


def _passes(specs: Sequence[ArgSpec], plugin_values: Sequence[object]) -> list[ModulePass]:
    classes = [each for each in plugin_values if isinstance(each, type) and issubclass(each, ModulePass)]
    defined = {each.name: each for each in classes if hasattr(each, "name")}
    return [triton_flags.instantiate(defined.get(spec.name) or find_pass(spec.name), spec) for spec in specs]


def _read_command_line(words: Sequence[str]) -> _Job:
    parser = _argument_parser()
    own_words, specs = triton_flags.separate(words, parser._option_string_actions)
    flags = parser.parse_args(own_words)
    plugin_values = plugin_members(flags.plugin)
    try:
        specs += [spec for listed in flags.passes for spec in parse_pipeline(listed)]
        passes = _passes(triton_flags.before_lowering(specs, flags), plugin_values)
    except (CompileError, ArgSpecParseError, ValueError) as fault:
        parser.error(getattr(fault, "message", str(fault)))
    if flags.print_op_generic and flags.target in ("llvm", "asm"):
        parser.error(f"--print-op-generic does not go with the output '{flags.target}'")
    context = full_context(context_with(each for each in plugin_values if isinstance(each, Dialect)))
    context.allow_unregistered = flags.allow_unregistered_dialect
    return _Job(flags, context, passes)


def main(args: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _read_command_line(sys.argv[1:] if args is None else args).run())


if __name__ == "__main__":
    sys.exit(main())
