"""What passes share: the option that names a target, and pattern rewriting that keeps source locations."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr, ModuleOp, StringAttr, UnknownLoc
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)

from amdgl.diagnostics import CompileError
from amdgl.targets import find_target


def set_target(module: ModuleOp, arch: str) -> None:
    """Make `arch` the target of a module and of those nested in it. The wave size stays the module's."""
    module.attributes["ttg.target"] = StringAttr(f"hip:{find_target(arch).name}")
    for op in module.ops:
        if isinstance(op, ModuleOp):
            set_target(op, arch)


@dataclass(frozen=True)
class Pass(ModulePass):
    """A pass over Triton IR. A subclass is a frozen dataclass with a `name`; its fields are its options."""

    gfx_arch: str | None = field(default=None, kw_only=True)
    """Replaces the module's target."""
    arch_generation_name: str | None = field(default=None, kw_only=True)
    """The name of `gfx_arch` before Triton 3.8."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if arch := self.gfx_arch or self.arch_generation_name:
            set_target(op, arch)
        self.run(op)

    @abstractmethod
    def run(self, module: ModuleOp) -> None:
        """Transform the module in place."""


@dataclass(frozen=True)
class PatternPass(Pass):
    """A pass that applies its patterns until none matches."""

    @abstractmethod
    def patterns(self, module: ModuleOp) -> Sequence[RewritePattern]: ...

    def run(self, module: ModuleOp) -> None:
        rewrite(module, *self.patterns(module))


def locate(op: Operation, location: LocationAttr) -> None:
    """Give a location to an op, and to the ops inside it, where they have none."""
    for each in op.walk():
        if isinstance(each.location, UnknownLoc):
            each.location = location


class _FirstMatch(RewritePattern):
    """Tries patterns in order, and remembers the op that they are tried on."""

    matched: Operation

    def __init__(self, patterns: Sequence[RewritePattern]) -> None:
        self.patterns = patterns
        self.failure: Exception | None = None

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        self.matched = op
        for pattern in self.patterns if self.failure is None else ():
            try:
                pattern.match_and_rewrite(op, rewriter)
            except CompileError as failure:
                # xDSL would print the whole module into the error.
                self.failure = failure
            if rewriter.has_done_action or self.failure:
                return


def rewrite(root: Operation, *patterns: RewritePattern, repeat: bool = True) -> bool:
    """Apply patterns to the ops inside `root`, and say whether any matched.

    A new op takes the location of the op that was matched. Without `repeat`, each op is visited once.
    """
    first = _FirstMatch(patterns)
    listener = PatternRewriterListener(
        operation_insertion_handler=[lambda op: locate(op, first.matched.location)]
    )
    walker = PatternRewriteWalker(first, apply_recursively=repeat, listener=listener)
    changed = [walker.rewrite_region(region) for region in root.regions]
    if first.failure:
        raise first.failure
    return any(changed)


def rewrite_each(ops: Iterable[Operation], pattern: RewritePattern) -> None:
    """Apply a pattern once to each of the ops that an analysis has picked, with no walk over the others."""
    for op in ops:
        inserted: list[Operation] = []
        rewriter = PatternRewriter(op)
        rewriter.operation_insertion_handler.append(inserted.append)
        pattern.match_and_rewrite(op, rewriter)
        for new in inserted:
            locate(new, op.location)
