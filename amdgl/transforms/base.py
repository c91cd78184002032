"""What passes share: the option that names a target, and pattern rewriting that keeps source locations."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnknownLoc
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)
from xdsl.rewriter import InsertPoint

from amdgl.diagnostics import CompileError
from amdgl.dialects.queries import walk
from amdgl.dialects.rewriting import roots_of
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


class FirstMatch(RewritePattern):
    """Tries the patterns for an op's class in order. A new op takes the location of the op that matched."""

    _matched: Operation

    def __init__(self, select: Callable[[type[Operation]], Sequence[RewritePattern]]) -> None:
        self.patterns: dict[type[Operation], Sequence[RewritePattern]] = {}
        self._select = select
        self._failure: CompileError | None = None
        self._listener = PatternRewriterListener(operation_insertion_handler=[self._locate])

    def _locate(self, new: Operation) -> None:
        for op in new.walk() if new.regions else (new,):
            if isinstance(op.location, UnknownLoc):
                op.location = self._matched.location

    def _patterns_for(self, op: Operation) -> Sequence[RewritePattern]:
        if (patterns := self.patterns.get(type(op))) is None:
            patterns = self.patterns[type(op)] = self._select(type(op))
        return patterns

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        self._matched = op
        for pattern in self._patterns_for(op):
            if rewriter.has_done_action or self._failure:
                return
            try:
                pattern.match_and_rewrite(op, rewriter)
            except CompileError as failure:
                self._failure = failure  # xDSL's walker would print the whole module into the error.

    def apply_once(self, ops: Iterable[Operation]) -> bool:
        """Cheaper than xDSL's walker, as an op without patterns costs one look-up."""
        changed, rewriter = False, None
        for op in ops:
            if op.parent is not None and self._patterns_for(op):
                if rewriter is None:
                    rewriter = PatternRewriter(op)
                    rewriter.extend_from_listener(self._listener)
                rewriter.current_operation, rewriter.insertion_point = op, InsertPoint(op.parent, op)
                rewriter.has_done_action, rewriter.name_hint = False, None
                self.match_and_rewrite(op, rewriter)
                changed |= rewriter.has_done_action
        return self._finish(changed)

    def apply_until_done(self, root: Operation) -> bool:
        walker = PatternRewriteWalker(self, listener=self._listener)
        changed = [walker.rewrite_region(region) for region in root.regions]
        return self._finish(any(changed))

    def _finish(self, changed: bool) -> bool:
        if self._failure:
            raise self._failure
        return changed


def _matching(patterns: Sequence[RewritePattern], cls: type[Operation]) -> list[RewritePattern]:
    return [pattern for pattern in patterns if _is_for(type(pattern), cls)]


@cache
def _is_for(pattern: type[RewritePattern], cls: type[Operation]) -> bool:
    return issubclass(cls, roots_of(pattern))


def rewrite(root: Operation, *patterns: RewritePattern, repeat: bool = True) -> bool:
    """Apply patterns to the ops inside `root` until none matches, or else once to each; say if any did."""
    if repeat:
        return FirstMatch(partial(_matching, patterns)).apply_until_done(root)
    return rewrite_each(walk(root)[1:], *patterns)


def rewrite_each(ops: Iterable[Operation], *patterns: RewritePattern) -> bool:
    """Apply patterns once to each of the ops that an analysis has picked, unless it has been erased."""
    return FirstMatch(partial(_matching, patterns)).apply_once(ops)
