"""`amdgl-opt`: runs passes on IR. It takes xDSL's flags, and also those of `triton-opt`."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, get_type_hints

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass, PassPipeline
from xdsl.universe import XDSL_UNIVERSE
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError
from xdsl.xdsl_opt_main import xDSLOptMain

from amdgl import __version__, pipeline
from amdgl.diagnostics import CompileError, InternalError, collect_remarks, reporting_faults
from amdgl.dialects import parse, print_module, read_source, verify
from amdgl.dialects.syntax.source import STANDARD_INPUT, split_chunks
from amdgl.files import write_files
from amdgl.plugins import context_with, find_pass, installed
from amdgl.tools import expectations
from amdgl.tools.plugin_option import add_plugin_option, plugin_members
from amdgl.tools.running import exit_status
from amdgl.transforms import pass_names
from amdgl.transforms.base import set_target

_LOWERING = "convert-triton-amdgpu-to-llvm"
_PARTS_OF_LOWERING = ("allocate-shared-memory", "allocate-amdgpu-shared-memory", "convert-scf-to-cf")
_SYNONYMS = {"mlir-print-debuginfo": "print-debuginfo", "mlir-print-op-generic": "print-op-generic"}
_EPILOG = """Passes may also be given as triton-opt takes them: --NAME, or --NAME="option=value option=value".
--convert-triton-amdgpu-to-llvm=gfx-arch=A means --arch A -t llvm."""


def _triton_spec(name: str, options: str) -> ArgSpec:
    """`name` with `a=1 b=gfx950`."""

    def value_of(text: str) -> Any:
        if text.lower() in ("", "true", "false"):
            return text.lower() != "false"
        return int(text) if re.fullmatch(r"-?[0-9]+", text) else text.strip("\"'")

    pairs = (option.partition("=") for option in options.split())
    return ArgSpec(name, {key: (value_of(text),) for key, _, text in pairs})


def _instantiate(kind: type[ModulePass], spec: ArgSpec) -> ModulePass:
    """Make a pass from its options. As in Triton, 0 and 1 serve for a Boolean."""
    booleans = [name for name, hint in get_type_hints(kind).items() if hint in (bool, bool | None)]
    options = {
        key: (bool(values[0]),) if key in booleans and values in ((0,), (1,)) else values
        for key, values in spec.normalize_parameter_names().parameters.items()
    }
    return kind.from_pass_spec(ArgSpec(spec.name, options))


class _ArgumentParser(argparse.ArgumentParser):
    """Takes `-flag` for `--flag`, and any flag that it does not know for the name of a pass."""

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        ours, specs = [], []
        for argument in sys.argv[1:] if args is None else args:
            flag = re.fullmatch(r"--?([a-z][\w-]{2,})(?:=(.*))?", argument, re.DOTALL)
            name = _SYNONYMS.get(flag[1], flag[1]) if flag else ""
            if not flag:
                ours.append(argument)
            elif f"--{name}" not in self._option_string_actions:
                specs.append(_triton_spec(name, flag[2] or ""))
            else:
                has_value = flag[2] is not None and name != "verify-diagnostics"
                ours.append(f"--{name}={flag[2]}" if has_value else f"--{name}")
        return super().parse_args(ours, argparse.Namespace(flag_passes=specs))


class OptMain(xDSLOptMain):
    """The dialects and passes of xDSL and of plugins are available beside amdgl's."""

    version_format = f"amdgl-opt {__version__}, on xdsl {{xdsl_version}}"

    def __init__(self, args: Sequence[str] | None = None) -> None:
        self.arguments = list(sys.argv[1:] if args is None else args)
        super().__init__("Runs amdgl's passes on Triton IR.", self.arguments)

    def register_all_dialects(self) -> None:
        """They depend on the arguments, so `setup_pipeline` loads them."""

    def register_all_passes(self) -> None:
        self.available_passes.update(XDSL_UNIVERSE.all_passes)

    def register_all_frontends(self) -> None:
        """Whatever its extension, a file holds Triton IR."""

    def register_all_targets(self) -> None:
        def writing(text_of: Callable[[ModuleOp], str]) -> Callable[[ModuleOp, IO[str]], Any]:
            return lambda module, output: output.write(text_of(module))

        def to_mlir(module: ModuleOp) -> str:
            return print_module(module, self.args.print_debuginfo, self.args.print_op_generic)

        self.available_targets.update(
            mlir=writing(to_mlir), llvm=writing(pipeline.to_llvm), asm=writing(pipeline.to_assembly)
        )

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        arg_parser.__class__ = _ArgumentParser
        arg_parser.prog, arg_parser.epilog = "amdgl-opt", _EPILOG
        arg_parser.add_argument("--arch", help="the target, in place of the module's")
        add_plugin_option(arg_parser)
        self.usage_error = arg_parser.error
        actions = arg_parser._option_string_actions
        actions["--verify-diagnostics"].help = "compare errors with the expected-error comments of the input"
        for unsupported in (
            "--frontend",
            "--no-implicit-module",
            "--parsing-diagnostics",
            "--print-no-properties",
            "--syntax-highlight",
            "--shrink",
        ):
            actions[unsupported].help = argparse.SUPPRESS
        if {"-h", "--help"} & set(self.arguments):
            actions["--passes"].help = f"passes, separated by commas, out of: {', '.join(pass_names())}"

    def setup_pipeline(self) -> None:
        members = plugin_members(self.args.plugin)
        dialects = [each for each in members if isinstance(each, Dialect)]
        self.ctx = context_with(dialects, [*installed(), XDSL_UNIVERSE])
        self.ctx.allow_unregistered = self.args.allow_unregistered_dialect
        classes = [each for each in members if isinstance(each, type) and issubclass(each, ModulePass)]
        self.plugin_passes = {each.name: each for each in classes if hasattr(each, "name")}
        try:
            specs = self._before_lowering([*self.args.flag_passes, *parse_pipeline(self.args.passes)])
            self.pipeline = PassPipeline(tuple(_instantiate(self._find(spec.name), spec) for spec in specs))
        except CompileError as error:
            self.usage_error(error.message)
        except ValueError as error:
            self.usage_error(str(error))

    def _before_lowering(self, specs: list[ArgSpec]) -> list[ArgSpec]:
        """Triton's lowering pass selects `-t llvm`, which does the work of its helpers too."""
        for index, spec in enumerate(specs):
            if spec.name == _LOWERING:
                options = spec.normalize_parameter_names().parameters
                (self.args.arch,) = options.get("gfx_arch") or options.get("arch") or (self.args.arch,)
                self.args.target = "llvm"
                return [each for each in specs[:index] if each.name not in _PARTS_OF_LOWERING]
        return specs

    def _find(self, name: str) -> type[ModulePass]:
        try:
            return self.plugin_passes.get(name) or find_pass(name)
        except CompileError:
            if name not in self.available_passes:
                raise
            return self.available_passes[name]()

    def apply_passes(self, prog: ModuleOp) -> None:
        observed = pipeline.Pipeline().timing() if self.args.time_passes else pipeline.Pipeline()
        observed = observed.dumping() if self.args.print_between_passes else observed
        for each in self.pipeline.passes:
            with observed.observing(each.name, prog):
                pipeline.apply_pass(each, self.ctx, prog)
            if not self.args.disable_verify:
                verify(prog)

    def process(self, chunk: str, filename: str) -> str:
        """The output for one module's text."""
        with reporting_faults(f"processing {filename}"):
            module = parse(chunk, filename, self.ctx, verified=not self.args.disable_verify)
            if self.args.arch:
                set_target(module, str(self.args.arch))
            self.apply_passes(module)
            return self.output_resulting_program(module)

    def _process_reporting(self, chunk: str, filename: str) -> str | None:
        """As `process`, but print the diagnostics, and give None if that includes an error."""
        output, errors = "", []
        with collect_remarks() as remarks:
            try:
                output = self.process(chunk, filename)
            except CompileError as error:
                errors = [error]
        if self.args.verify_diagnostics and not any(isinstance(each, InternalError) for each in errors):
            errors, remarks = expectations.compare(chunk, filename, [*errors, *remarks]), []
        for diagnostic in [*remarks, *errors]:
            print(diagnostic, file=sys.stderr)
        return None if errors else output

    def run(self) -> int:
        """Process the input, and give the exit status. A file is written only if every chunk succeeds."""
        path = self.args.input_file or "-"
        text, filename = read_source(path), STANDARD_INPUT if path == "-" else path
        chunks = split_chunks(text) if self.args.split_input_file else [text]
        outputs = [self._process_reporting(chunk, filename) for chunk in chunks]
        output = "// -----\n".join(each or "" for each in outputs)
        if self.args.output_file in (None, "-"):
            sys.stdout.write(output)
        elif None not in outputs:
            write_files({Path(self.args.output_file): output.encode()})
        return int(None in outputs)


def main(args: Sequence[str] | None = None) -> int:
    try:
        return exit_status(lambda: OptMain(args).run())
    except ArgSpecParseError as error:
        print(f"amdgl-opt: error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
