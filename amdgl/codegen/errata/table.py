"""Every erratum, as a row. `source` numbers are pull requests of llvm-project."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from amdgl.codegen.errata import folds, registers, spacing, spills, wait_states, waits, words
from amdgl.codegen.errata.flow import Flow
from amdgl.codegen.errata.hiding import Selector, hide_operands
from amdgl.codegen.job import Patch, Source

Guard = Callable[[Source, Flow], Source]
"""Makes the source of another run, from that of the last one and its code."""


@dataclass(frozen=True)
class Erratum:
    name: str
    targets: tuple[str, ...] | None
    """Families and chips. None stands for all."""
    fixed_in: int | None
    """The first major version of LLVM that is known not to need the remedy, if there is one."""
    source: str
    fault: str
    scan: Callable[[Flow], Iterable[Patch]] | None = None
    """Yields the patch for each place at fault: an empty one, if no patch can mend it."""
    features: tuple[str, ...] = ()
    """Turning one off also turns off those that imply it, such as all of a chip's instructions."""
    options: tuple[str, ...] = ()
    prepare: Callable[[str], str] | None = None
    """Rewrites the IR before it is optimized."""
    hides: Selector | None = None
    guard: Guard | None = None
    only_suspects: bool = False
    """Whether right code can look the same, so that guarded code and a fixed LLVM's are not scanned."""

    def is_fixed_in(self, llvm_version: int) -> bool:
        return self.fixed_in is not None and llvm_version >= self.fixed_in


def _with_option(option: str) -> Guard:
    return lambda source, _: replace(source, options=(*source.options, option))


def _hiding(selector: Selector) -> Guard:
    return lambda source, _: replace(source, llvm_ir=hide_operands(source.llvm_ir, [selector]))


ERRATA = (
    Erratum(
        "entry-sequence",
        ("gfx1250",),
        24,
        "llvm-project 208467, 210874",
        "a kernel must start with a v_nop and a prefetch, before any other memory access",
        words.scan_entry,
    ),
    Erratum(
        "wmma-spacing",
        ("gfx1250",),
        24,
        "llvm-project 149865, 183573, 186269",
        "a vector instruction touches the registers of a WMMA that is still running",
        spacing.scan_wmma,
    ),
    Erratum(
        "transcendental-spacing",
        ("gfx1250",),
        24,
        "llvm-project GCNHazardRecognizer.cpp",
        "a vector instruction touches the registers of a transcendental that is still running",
        spacing.scan_transcendentals,
    ),
    Erratum(
        "tdm-in-flight",
        ("gfx1250",),
        24,
        "llvm-project 214885",
        "too many TDM operations can be in flight",
        waits.scan_tdm,
    ),
    Erratum(
        "cache-operation-waits",
        ("gfx1250",),
        23,
        "llvm-project 175865",
        "a cache write-back overtakes stores, or code overtakes an invalidation",
        waits.scan_cache_operations,
    ),
    Erratum(
        "vgpr-msb-hoisted",
        ("gfx1250",),
        23,
        "llvm-project 176206",
        "an s_set_vgpr_msb that is hoisted over a barrier lands one instruction too early",
        registers.scan_hoisted,
        guard=registers.isolate_barriers,
        only_suspects=True,
    ),
    Erratum(
        "vgpr-msb-after-mode",
        ("gfx1250",),
        23,
        "llvm-project 184904",
        "the hardware drops an s_set_vgpr_msb that follows a write to MODE",
        registers.scan_after_mode_write,
    ),
    Erratum(
        "bf16-inline-constant",
        ("gfx1250",),
        None,  # LLVM 24 mends a pair of equal constants, but not a scalar's.
        "llvm-project 209861",
        "a packed bf16 instruction reads the empty half of an inline constant",
        words.scan_bf16_constants,
        features=("-bf16-pk-insts",),
    ),
    Erratum(
        "bf16-negative-zero",
        ("gfx1250",),
        24,
        "seen in the output of LLVM 22.1",
        "a bf16 product becomes an FMA that adds +0, which loses the sign of -0",
        words.scan_bf16_products,
        features=("-fma-mix-bf16-insts",),
        only_suspects=True,
    ),
    Erratum(
        "f16-negative-zero",
        None,
        24,
        "seen in the output of LLVM 22.1",
        "an f32 product that is narrowed to f16 becomes an FMA that adds +0, which loses the sign of -0",
        words.scan_f16_products,
        prepare=words.fence_narrowing,
        only_suspects=True,
    ),
    Erratum(
        "long-branch",
        ("gfx1250",),
        23,
        "llvm-project 175644",
        "a branch over more than 128 KiB of code uses s_add_pc_i64, which is broken",
        words.scan_long_branches,
    ),
    Erratum(
        "lds-load-wait",
        ("gfx9",),
        23,
        "llvm-project 179305",
        "a wait for an LDS result counts a global_load_lds, which is not on that counter",
        waits.scan_lds_results,
    ),
    Erratum(
        "spill-offset",
        ("gfx9",),
        24,
        "seen in the output of LLVM 22.1",
        "the end of a spill that starts just below 4 KiB gets an offset that has wrapped round",
        spills.scan_wrapped_offsets,
        guard=spills.fill_frames,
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
        "shift-pack",
        None,
        None,
        "llvm-project 118304",
        "the half of the register that v_ashr_pk leaves as it was is taken for zero",
        words.scan_shift_packs,
        guard=_hiding(folds.clamped_values),
    ),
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
        "sdwa-sign",
        ("gfx9",),
        24,
        "llvm-project 198491",
        "a 16-bit arithmetic shift is folded into an operand that extends the sign to 32 bits",
        words.scan_sdwa_signs,
        guard=_with_option("amdgpu-sdwa-peephole=false"),
        only_suspects=True,
    ),
    Erratum(
        "stale-scc",
        None,
        24,
        "llvm-project 215829",
        "the instruction that sets SCC for a select is deleted, if a branch has the same condition",
        words.scan_selects_at_branches,
        guard=_with_option("disable-machine-cse"),
        only_suspects=True,
    ),
    Erratum(
        "store-merging",
        None,
        None,
        "seen in the output of LLVM 22.1",
        "merging stores takes cubic time, though an earlier pass has merged them",
        options=("combiner-store-merging=false",),
    ),
    Erratum(
        "write-back-wait",
        ("gfx9",),
        23,
        "llvm-project 178316",
        "a release does not wait for its cache write-back",
        waits.scan_write_backs,
    ),
    Erratum(
        "mixed-mfma-spacing",
        ("gfx9",),
        None,
        "llvm-project 218363",
        "an MFMA reads the accumulator of a different MFMA that is still running",
        wait_states.scan_mixed_mfmas,
    ),
    Erratum(
        "long-mfma-spacing",
        ("gfx9",),
        None,
        "llvm-project 222040",
        "an instruction touches the result of a 16-pass MFMA one wait state too early",
        wait_states.scan_longest_mfmas,
    ),
    Erratum(
        "store-data-spacing",
        ("gfx9",),
        24,
        "llvm-project 197267",
        "the data of a wide buffer store with a scalar offset is overwritten before it is read",
        wait_states.scan_wide_stores,
    ),
    Erratum(
        "shift-last-register",
        ("gfx9",),
        23,
        "llvm-project 183839",
        "a 64-bit shift misreads an amount in the wave's last register",
        registers.scan_shift_amounts,
        guard=registers.spare_last_register,
    ),
    Erratum(
        "dual-last-register",
        ("gfx1250",),
        None,
        "llvm-project 224741",
        "the instruction that is paired with an f64 one misreads the wave's last register",
        registers.scan_dual_sources,
        guard=registers.spare_last_register,
    ),
    Erratum(
        "fence-in-loop",
        ("gfx1250",),
        24,
        "llvm-project 220356",
        "a release fence in a loop does not wait for the accesses of the previous iteration",
        prepare=waits.wait_before_releases,
    ),
    Erratum(
        "barrier-join",
        ("gfx1250",),
        None,
        "llvm-project GCNHazardRecognizer.h",
        "a named barrier is signalled before the wave has joined it",
        waits.scan_barrier_joins,
    ),
)
