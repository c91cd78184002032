"""Every erratum, as a row. `source` numbers are pull requests of llvm-project."""

from collections.abc import Callable
from dataclasses import dataclass

from amdgl.codegen.errata import folds, guards, joins, preparing
from amdgl.codegen.errata.dual_issue import split_dual, split_long_dual
from amdgl.codegen.errata.guards import Guard
from amdgl.codegen.errata.hiding import Selector
from amdgl.codegen.job import Patch
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import STORE, Kind
from amdgl.machine.rules import Rule, Violation, rules_for
from amdgl.targets import GFX90A, GFX942, GFX950, GFX1250, Target
from amdgl.targets.rdna import GFX1100, GFX1201


@dataclass(frozen=True)
class Erratum:
    name: str
    targets: tuple[str, ...] | None
    """Families and chips. None stands for all."""
    fixed_in: int | None
    """The first major version of LLVM that is known not to need the remedy, if there is one."""
    source: str
    fault: str
    rule: Rule | None = None
    """The rule that the fault breaks, if it shows in the code. What the rule finds missing is patched in."""
    only_with: Kind | None = None
    """Code without such an instruction is not scanned, which saves time."""
    features: tuple[str, ...] = ()
    """Turning one off also turns off those that imply it, such as all of a chip's instructions."""
    options: tuple[str, ...] = ()
    prepare: Callable[[str], str] | None = None
    """Rewrites the IR before it is optimized."""
    finish: Callable[[str], str] | None = None
    """Rewrites it afterwards."""
    hides: Selector | None = None
    mend: Callable[[Flow, Violation], Patch] | None = None
    """Makes the patch, in place of what the rule finds missing."""
    guard: Guard | None = None
    """For code in which a patch is empty."""

    @property
    def only_suspects(self) -> bool:
        """Whether right code can look the same, so that guarded code and a fixed LLVM's are not scanned."""
        return self.rule is not None and self.rule.only_suspects

    def is_fixed_in(self, llvm_version: int) -> bool:
        return self.fixed_in is not None and llvm_version >= self.fixed_in


def _breaks_at_joins(target: Target) -> Erratum:
    rule = joins.spacing_rule(target)
    return Erratum(rule.name, rule.targets, None, rule.source, rule.fault, rule)


def _breaks(
    name: str,
    target: Target,
    fixed_in: int | None,
    only_with: Kind | None = None,
    features: tuple[str, ...] = (),
    prepare: Callable[[str], str] | None = None,
    mend: Callable[[Flow, Violation], Patch] | None = None,
    guard: Guard | None = None,
) -> Erratum:
    """LLVM does not keep to the rule that has this name on `target`, on any of that rule's targets."""
    rule = rules_for(target)[name]
    return Erratum(
        name,
        rule.targets,
        fixed_in,
        rule.source,
        rule.fault,
        rule,
        only_with,
        features=features,
        prepare=prepare,
        mend=mend,
        guard=guard,
    )


_WITHOUT_DUAL_ISSUE = guards.with_option("amdgpu-enable-vopd=false")

ERRATA = (
    _breaks("entry-sequence", GFX1250, 24),
    _breaks("wmma-spacing", GFX1250, 24),
    _breaks("transcendental-spacing", GFX1250, 24),
    _breaks("tdm-in-flight", GFX1250, 24),
    _breaks("cache-operation-waits", GFX1250, 23, Kind("global_(?:wb|inv)")),
    _breaks("vgpr-msb-hoisted", GFX1250, 23, guard=guards.isolate_barriers),
    _breaks("vgpr-msb-after-mode", GFX1250, 23),
    # LLVM 24 mends a pair of equal constants, but not a scalar's.
    _breaks("bf16-inline-constant", GFX1250, None, features=("-bf16-pk-insts",)),
    _breaks("bf16-negative-zero", GFX1250, 24, features=("-fma-mix-bf16-insts",)),
    _breaks("f16-negative-zero", GFX1250, 24, prepare=preparing.fence_narrowing),
    _breaks("long-branch", GFX1250, 23),
    Erratum(
        "lds-load-wait",
        ("gfx9",),
        23,
        "llvm-project 179305",
        "a wait for an LDS result counts a global_load_lds, which is not on that counter",
        rule=rules_for(GFX950)["lds-wait"],
        only_with=Kind("global_load_lds"),
    ),
    _breaks("spill-offset", GFX950, 24, guard=guards.fill_frames),
    Erratum(
        "half-registers",
        ("gfx1250", "rdna3", "rdna4"),
        None,
        "seen in the output of LLVM 24",
        "a uniform f16 that a branch hands on is lost on its way into half a register",
        features=("-real-true16",),
    ),
    Erratum(
        "narrow-division",
        None,
        24,
        "llvm-project 196418, 201186, 202753, 204469, 209711",
        "a division of values with known ranges is done in f32, or in too few bits",
        hides=folds.dividends,
    ),
    Erratum(
        "mul24-add64",
        None,
        24,
        "llvm-project 198729",
        "a 24-bit product that is added to 64 bits loses the masks of its factors",
        options=("amdgpu-codegenprepare-mul24=false",),
    ),
    Erratum(
        "select-ordered",
        None,
        24,
        "llvm-project 213029",
        "a select of the constant that a value was compared with gives that value, though it is NaN",
        hides=folds.compared_constants,
    ),
    Erratum(
        "zero-minus",
        None,
        None,
        "seen in the output of LLVM 22.1 and 24",
        "0 - x becomes a negation, which gives -0 for x = 0",
        hides=folds.zero_minuends,
    ),
    Erratum(
        "carry-of-sum",
        None,
        24,
        "llvm-project 204362",
        "the carry out of (x + y) + carry includes that of x + y",
        hides=folds.carries,
    ),
    Erratum(
        "permuted-sign",
        None,
        None,
        "seen in the output of LLVM 22.1",
        "bytes that a shift filled with the sign are taken for zero when a v_perm_b32 is formed",
        hides=folds.sign_bytes,
    ),
    Erratum(
        "masked-thread-id",
        None,
        None,
        "seen in the output of LLVM 22.1",
        "a thread's id under a mask without low bits is taken for uniform, though the mask is not",
        hides=folds.masked_thread_ids,
    ),
    Erratum(
        "clamped-maximum",
        None,
        None,
        "llvm-project 224517",
        "the maximum of x and |x| is taken for x where it is clamped to [0, 1]",
        hides=folds.own_magnitudes,
    ),
    _breaks("negated-addend", GFX1201, 23, guard=guards.hiding(folds.dot_addends)),
    Erratum(
        "trap-at-block-end",
        ("gfx1100", "gfx1101", "gfx1102"),
        23,
        "llvm-project 174774",
        "after a trap that ends its block, the pseudo-instructions of later blocks are not expanded",
        finish=preparing.follow_traps,
    ),
    _breaks("shift-pack", GFX1250, None, guard=guards.hiding(folds.clamped_values)),
    Erratum(
        "bitop3-table",
        ("gfx1250",),
        24,
        "llvm-project 198556",
        "v_bitop3 gets a wrong truth table for an expression that uses a term twice",
        features=("-bitop3-insts",),
    ),
    Erratum(
        "bitop3-terms",
        ("gfx950",),
        24,
        "llvm-project 198556",
        "the same, on a chip where the instruction cannot be turned off",
        hides=folds.repeated_terms,
    ),
    Erratum(
        "byte-dot",
        None,
        None,
        "llvm-project 198412",
        "a sum of byte products becomes a v_dot4 that takes in terms of another operation",
        features=("-dot7-insts",),
    ),
    Erratum(
        "half-dot",
        ("gfx90a",),
        None,
        "llvm-project 205101",
        "two products of f16 values in f32 become a v_dot2, which takes denormal ones for zero",
        features=("-dot10-insts",),
    ),
    _breaks("sdwa-sign", GFX950, 24, guard=guards.with_option("amdgpu-sdwa-peephole=false")),
    _breaks("stale-scc", GFX1250, 24, guard=guards.with_option("disable-machine-cse")),
    Erratum(
        "store-merging",
        None,
        None,
        "seen in the output of LLVM 22.1",
        "merging stores takes cubic time, though an earlier pass has merged them",
        options=("combiner-store-merging=false",),
    ),
    _breaks("write-back-wait", GFX950, 23),
    _breaks("mixed-mfma-spacing", GFX90A, None),
    _breaks("mixed-mfma-spacing", GFX950, None),
    Erratum(
        "long-mfma-spacing",
        ("gfx950",),
        None,
        "llvm-project 222040",
        "an instruction touches the result of a 16-pass MFMA one wait state too early",
        rule=rules_for(GFX950)["mfma-spacing"],
        only_with=Kind(r"v_mfma\w+_32x32x64_f8f6f4"),
    ),
    *map(_breaks_at_joins, (GFX90A, GFX942, GFX950)),
    _breaks("store-data-spacing", GFX950, 24, Kind("buffer_store_dwordx[34]")),
    _breaks("shift-last-register", GFX950, 23, guard=guards.spare_last_register),
    _breaks("dual-last-register", GFX1250, None, guard=guards.spare_last_register),
    Erratum(
        "fence-in-loop",
        ("gfx1250", "rdna4"),
        24,
        "llvm-project 220356",
        "a release fence in a loop does not wait for the accesses of the previous iteration",
        prepare=preparing.wait_before_releases,
    ),
    Erratum(
        "lds-fence-in-loop",
        ("gfx9",),
        24,
        "llvm-project 220356",
        "the same, on chips where only the wait for LDS is lost",
        prepare=preparing.wait_for_lds_before_releases,
    ),
    Erratum(
        "memory-fence-in-loop",
        ("gfx90a",),
        24,
        "llvm-project 220356",
        "the same, on a chip whose release has no write-back that would bring a wait along",
        prepare=preparing.wait_before_device_releases,
    ),
    Erratum(
        "store-fence-in-loop",
        ("rdna3",),
        24,
        "llvm-project 220357",
        "the same, on chips where only a patch can restore the wait for stores",
        rule=preparing.MARKED_RELEASES,
        prepare=preparing.mark_releases,
    ),
    _breaks("system-store-wait", GFX1201, 24, STORE.spelled("SCOPE_SYS")),
    _breaks("barrier-join", GFX1250, None),
    _breaks("scalar-replay-wait", GFX1250, None),
    _breaks("dual-source-parity", GFX1100, None, mend=split_dual, guard=_WITHOUT_DUAL_ISSUE),
    _breaks("dual-overwrite", GFX1250, 23, mend=split_long_dual, guard=_WITHOUT_DUAL_ISSUE),
    _breaks("dpp-subtraction", GFX950, 24, guard=guards.isolate_dpp),
    _breaks("dpp-shift", GFX950, 24, guard=guards.isolate_dpp),
    _breaks("dpp-widening", GFX1250, None, guard=guards.isolate_dpp),
    Erratum(
        "dpp-wide-shift",
        ("rdna3",),
        None,
        "seen in the output of LLVM 22.1 and 24",
        "DPP is folded into a 64-bit shift, and LLVM aborts",
        hides=folds.wide_shift_amounts,
    ),
    _breaks("dpp-commuted", GFX1250, 24, guard=guards.isolate_dpp),
    _breaks(
        "masked-matrix",
        GFX1100,
        24,
        Kind("v_wmma|v_mfma_scale"),
        guard=guards.with_option("disable-machine-sink"),
    ),
)
