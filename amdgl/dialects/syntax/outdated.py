"""Recognizes IR from before Triton 3.8, so that an error about it names the cause and not a token."""

import re

from amdgl.diagnostics import CompileError

_SIGNS = {
    r"\btriton_gpu\.": "the prefix triton_gpu",
    r"\b(CTAsPerCGA|CTASplitNum|CTAOrder)\b": "a cluster layout with CTAsPerCGA",
    r"#ttg\.shared<": "the encoding #ttg.shared",
    r"amd_wmma<[^>]*\b(warpsPerCTA|tilesPerWarp)\b": "a WMMA layout with warpsPerCTA",
    r"amd_mfma<[^>]*(versionMajor|instrShape = \[\d+, \d+\])": "an MFMA layout without K in its instrShape",
    r"\bttg\.local_barrier\b": "ttg.local_barrier",
    r"\bttg\.memdesc_subview\b": "ttg.memdesc_subview",
    r"\btt\.(make_tensor_ptr|advance)\b|ptr<tensor<|\bboundaryCheck\b": "a block pointer",
    r"\btt\.experimental_": "an experimental descriptor op",
    r"\.upcast_mxfp\b": "upcast_mxfp",
    r"\.instruction_sched_hint\b": "instruction_sched_hint",
    r"\.async_tdm_copy_\w+ %[\w$.#-]+\[": "a TDM copy that takes its offsets as operands",
    r"\.async_tdm_(gather|scatter) %[\w$.#-]+\[[^],]*,": "a TDM gather or scatter that takes a column",
}


def explained(fault: CompileError, line: str) -> CompileError:
    """The error to give for `fault`, which arose on this line of the text."""
    for pattern, what in _SIGNS.items():
        if re.search(pattern, line.partition("//")[0]):
            message = f"this IR is too old: {what} is from before Triton 3.8; dump it with Triton 3.8 or 3.9"
            return CompileError(f"{message} ({fault.message})", fault.location)
    return fault
