"""Histograms with and without a mask, of values in and out of range."""

import numpy as np
from archs import TESTED

from generators.trial import DTYPES, KernelText, Trial, pick, tensor


def generate(rng):
    kernel = KernelText(pick(rng, *TESTED), pick(rng, 1, 2, 4))
    size, bins, element = (
        1 << int(rng.integers(11)),
        1 << int(rng.integers(10)),
        pick(rng, "i16", "i32", "i64"),
    )
    layout, bin_layout = kernel.random_layout(rng, [size]), kernel.random_layout(rng, [bins])
    values = rng.integers(-2, bins + 2, size).astype(DTYPES[element])
    counted = (values >= 0) & (values < bins)

    operands, type = kernel.load([size], element, layout), tensor([size], element, layout)
    if rng.random() < 0.5:
        skipped = int(values[0])
        operands += ", " + kernel.value(
            f"arith.cmpi ne, {operands}, {kernel.constant(skipped, type)} : {type}"
        )
        counted &= values != skipped
    counts = kernel.value(f"tt.histogram {operands} : {type} -> {tensor([bins], 'i32', bin_layout)}")
    kernel.store(counts, [bins], "i32", bin_layout)
    wanted = np.bincount(values[counted], minlength=bins)
    return Trial(str(kernel), [values, np.full(bins, -1, np.int32)], {1: wanted})
