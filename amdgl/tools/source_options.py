"""The command-line options that say what to compile, for every subcommand that compiles."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from amdgl.diagnostics import AmdglError
from amdgl.options import CODE_OPTIONS, Count, Options, Switch, checked_options
from amdgl.tools.plugin_option import add_plugin_option, plugin_pipeline

if TYPE_CHECKING:
    from amdgl.compiler import Source

_SHORT_FLAGS = {"num_warps": ["-w"]}


def add_source_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("compile options")
    for name, option in CODE_OPTIONS.items():
        flags = [f"--{name.replace('_', '-')}", *_SHORT_FLAGS.get(name, ())]
        help = f"{option.help} ({option.only_for})" if option.only_for else option.help
        if isinstance(option, Switch):
            group.add_argument(*flags, action=BooleanOptionalAction, help=help)
        elif isinstance(option, Count):
            group.add_argument(*flags, type=int, metavar="N", help=help)
        else:
            group.add_argument(*flags, help=help)
    group.add_argument(
        "--code-generator", metavar="G", help="llvmlite (the default), triton, or the path of an llc"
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


def source_and_options(arguments: Namespace) -> "tuple[Source, Options]":
    """The arguments of `amdgl.compile` that the command line stands for."""
    path = Path(arguments.file)
    options = checked_options({name: getattr(arguments, name) for name in (*CODE_OPTIONS, "code_generator")})
    options["pipeline"] = plugin_pipeline(arguments.plugin)
    if path.suffix.lower() == ".py":
        from amdgl.tools.gluon_file import gluon_source

        function, parameters = gluon_source(path, arguments.kernel, arguments.signature)
        return function, options | parameters
    if arguments.signature is not None:
        raise AmdglError("--signature is for a Gluon kernel in a .py file; IR has its own")
    return path, options | Options(name=arguments.kernel)
