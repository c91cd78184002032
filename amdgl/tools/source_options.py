"""The command-line options that say what to compile, for every subcommand that compiles."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from amdgl.diagnostics import AmdglError
from amdgl.targets import TARGETS
from amdgl.tools.plugin_option import add_plugin_option, plugin_pipeline


def add_source_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("compile options")
    group.add_argument("--arch", help=f"{', '.join(TARGETS)}; by default, what the module says")
    group.add_argument("--num-warps", "-w", type=int, metavar="N", help="warps a workgroup")
    group.add_argument("--num-stages", type=int, metavar="N", help="stages of a pipelined loop (TTIR)")
    group.add_argument("--num-ctas", type=int, metavar="N", help="workgroups a cluster")
    group.add_argument(
        "--use-async-copy", action=BooleanOptionalAction, help="pipeline with async copies (TTIR)"
    )
    group.add_argument(
        "--kernel", "--kernel-name", "-n", metavar="NAME", help="the kernel, if the file has several"
    )
    group.add_argument(
        "--signature",
        "-s",
        metavar="TYPES",
        help="a Gluon kernel's types and constants, as '*fp32:16, i32, 64'",
    )
    add_plugin_option(parser)


def add_code_generator_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--code-generator", metavar="G", help="llvmlite (the default), triton, or the path of an llc"
    )


def source_options(arguments: Namespace) -> dict[str, Any]:
    """The keyword arguments of `amdgl.compile` that the options stand for."""
    options = {
        "source": Path(arguments.file),
        "arch": arguments.arch,
        "num_warps": arguments.num_warps,
        "num_stages": arguments.num_stages,
        "num_ctas": arguments.num_ctas,
        "use_async_copy": arguments.use_async_copy,
        "name": arguments.kernel,
        "pipeline": plugin_pipeline(arguments.plugin),
    }
    if options["source"].suffix == ".py":
        from amdgl.tools.gluon_file import gluon_source

        return (
            options | gluon_source(options["source"], arguments.kernel, arguments.signature) | {"name": None}
        )
    if arguments.signature is not None:
        raise AmdglError("--signature is for a Gluon kernel in a .py file; IR has its own")
    return options
