"""TDM transfers: what they move, and what they refuse."""

import re

import numpy as np
import pytest
from generators.tdm import by, generate
from generators.trial import KernelText, assert_launch_gives, tensor

import amdgl

PLAIN = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>"
)


def plain(rank):
    return PLAIN.replace("[1, 0]", str(list(reversed(range(rank)))))


def padded(pairs, shape):
    order = list(reversed(range(len(shape))))
    return f"#ttg.padded_shared<[{pairs}] {{order = {order}, shape = {list(shape)}}}>"


def memdesc(shape, encoding, element, whole=()):
    suffix = f", {by(whole)}" if whole else ""
    return f"!ttg.memdesc<{by(shape)}x{element}, {encoding}, #ttg.shared_memory, mutable{suffix}>"


class Copy(KernelText):
    """A kernel whose first parameter is a tensor under a descriptor, and whose second is a dense tile."""

    def __init__(self, shape=(16, 32), encoding=PLAIN, element="i32", arch="gfx1250", num_warps=4):
        super().__init__(arch, num_warps)
        self.shape, self.encoding, self.element = shape, encoding, element

    def describe(self, sizes, strides=None, offsets=None, block=None, attributes=""):
        base = self.parameter(f"!tt.ptr<{self.element}>")
        shape = ", ".join(map(self.constant, sizes))
        steps = ", ".join(self.constant(stride, "i64") for stride in strides or (sizes[-1], 1))
        block = block or f"{by(self.shape)}x{self.element}, {self.encoding}"
        self.type = f"!tt.tensordesc<{block}>"
        self.descriptor = self.value(
            f"tt.make_tensor_descriptor {base}, [{shape}], [{steps}] {attributes} "
            f": <{self.element}>, <{block}>"
        )
        return self.update(f"add_offsets = [{self.numbers(offsets)}] {{clamp_bounds}}") if offsets else self

    def numbers(self, numbers):
        return ", ".join(map(self.constant, numbers))

    def update(self, fields):
        self.descriptor = self.value(
            f"amdg.update_tensor_descriptor {self.descriptor} {fields} : {self.type}"
        )
        return self

    def allocate(self, whole=None, start=None):
        self.buffer_type = memdesc(whole or self.shape, self.encoding, self.element)
        self.buffer = self.value(f"ttg.local_alloc : () -> {self.buffer_type}")
        if whole:
            sliced = memdesc(self.shape, self.encoding, self.element, whole)
            self.buffer = self.value(
                f"ttg.memdesc_subslice {self.buffer}{start} : {self.buffer_type} -> {sliced}"
            )
            self.buffer_type = sliced
        return self

    def start_load(self):
        operands = f"{self.descriptor} into {self.buffer} : {self.type} -> {self.buffer_type}"
        self.value(f"amdg.async_tdm_copy_global_to_local {operands}")
        return self

    def take_from_host(self):
        self.type = f"!tt.tensordesc<{by(self.shape)}x{self.element}, {self.encoding}>"
        self.descriptor = self.parameter(self.type)
        for type in ["i32"] * len(self.shape) + ["i64"] * len(self.shape):
            self.parameter(type)
        return self

    def start_rows(self, op, preposition):
        """A gather or scatter of the rows 0, 1, 2 and so on."""
        parent = BLOCKED.replace("[4, 8]", "[1, 32]").replace("[1, 1]", "[4, 1]")
        type = tensor(self.shape[:1], "i32", f"#ttg.slice<{{dim = 1, parent = {parent}}}>")
        rows = self.value(f"tt.make_range {{start = 0 : i32, end = {self.shape[0]} : i32}} : {type}")
        operands = f"{self.descriptor}[{rows}] {preposition} {self.buffer}"
        self.value(f"amdg.async_tdm_{op} {operands} : {type}, {self.buffer_type} -> {self.type}")
        return self

    def read_out(self, layout=BLOCKED):
        held = (self.shape, self.element, layout)
        self.value("amdg.async_tdm_wait {num = 0 : i32}")
        self.store(self.value(f"ttg.local_load {self.buffer} : {self.buffer_type} -> {tensor(*held)}"), *held)
        return self

    def write_back(self, by_rows=False):
        held = (self.shape, self.element, BLOCKED)
        self.line(
            f"ttg.local_store {self.load(*held)}, {self.buffer} : {tensor(*held)} -> {self.buffer_type}"
        )
        self.start_rows("scatter", "from") if by_rows else self.start_store()
        self.value("amdg.async_tdm_wait {num = 0 : i32}")
        return self

    def start_store(self):
        operands = f"{self.descriptor} from {self.buffer} : {self.buffer_type} -> {self.type}"
        self.value(f"amdg.async_tdm_copy_local_to_global {operands}")
        return self

    def compiled(self):
        return amdgl.compile(str(self))


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)


def assert_loads(copy, source, visible):
    """The tile must hold `visible` in its corner, and zeros elsewhere."""
    expected = np.zeros(copy.shape, np.int32)
    expected[: visible.shape[0], : visible.shape[1]] = visible[: copy.shape[0], : copy.shape[1]]
    kernel = copy.start_load().read_out().compiled()
    assert_launch_gives(kernel, (1, 1, 1), [source, np.full(copy.shape, -1, np.int32)], {1: expected})


def assert_refused(copy, message):
    with pytest.raises(amdgl.CompileError, match=message) as refusal:
        copy.compiled()
    assert refusal.value.location is not None


@pytest.mark.parametrize("pair", ["2:+1", "256:+128", "64:+4"])
def test_load_pads_up_to_the_limits_of_the_fields(pair):
    """Pitfall 24."""
    copy, source = Copy((16, 128), padded(pair, (16, 128))), counting(16, 128)
    assert_loads(copy.describe(source.shape).allocate(), source, source)


@pytest.mark.parametrize(
    ("pairs", "element", "message"),
    [
        ("64:+256", "i32", "1 to 128 whole dwords"),
        ("512:+4", "i32", "2 to 256 dwords"),
        ("4:+4", "i8", "at least 8 bytes"),
        ("64:+2", "i8", "at least 4 bytes"),
        ("32:+4, 128:+8", "i32", "interval-padding pair"),
    ],
)
def test_padding_that_the_fields_cannot_hold_is_refused(pairs, element, message):
    """Pitfall 24."""
    copy = Copy((32, 128), padded(pairs, (32, 128)), element)
    assert_refused(copy.describe((32, 128)).allocate().start_load(), message)


def test_gap_that_is_not_whole_dwords_is_refused():
    """Pitfall 24."""
    copy = Copy((16, 32), padded("32:+1", (16, 64)), "i8").describe((16, 32))
    assert_refused(copy.allocate((16, 64), [0, 0]).start_rows("gather", "to"), "gap of 34 bytes")


def test_side_beyond_its_field_is_refused():
    """Pitfall 24."""
    copy = Copy((1, 65536), element="i8", num_warps=1)
    assert_refused(copy.describe((1, 65536)).allocate().start_load(), "at most 65535")


def test_row_that_padding_widens_beyond_its_field_is_refused():
    """Pitfall 24."""
    copy = Copy((2, 32), padded("32:+65536", (2, 32)), "i8", num_warps=1)
    assert_refused(copy.describe((2, 32)).allocate().start_store(), "at most 65535")


@pytest.mark.parametrize(
    ("strides", "attributes", "message"),
    [
        ((2**48, 1), "", "stride must lie in"),
        ((-32, 1), "", "stride must lie in"),
        ((64, 2), "", "stride 1"),
        ((32, 1), "{padding = 2 : i32}", "zeros only"),
    ],
)
def test_tensor_that_a_descriptor_cannot_describe_is_refused(strides, attributes, message):
    """Pitfall 25."""
    assert_refused(Copy().describe((16, 32), strides, attributes=attributes), message)


def test_stride_keeps_all_48_bits():
    """The stride's upper 16 bits reach the descriptor's word 6. Pitfall 25."""
    kernel = Copy().describe((16, 32), (0xABCD_0000_0020, 1)).allocate().start_load().read_out().compiled()
    assert "i32 43981, i32 6" in kernel.asm["llir"]


def test_a_negative_stride_traps_at_run_time():
    """Pitfall 25."""
    text = str(Copy().describe((16, 32), (12345, 1)).allocate().start_load())
    text = text.replace("arith.constant 12345 : i64", "arith.extsi %pitch : i32 to i64")
    kernel = amdgl.compile(re.sub(r"(tt.func[^(]*\()", r"\1%pitch: i32, ", text))
    amdgl.simulate(kernel, 1, 32, counting(16, 32))
    with pytest.raises(amdgl.SimulationError, match="a TDM stride must lie in"):
        amdgl.simulate(kernel, 1, -32, counting(16, 32)[::-1])


def test_stages_without_their_padding_cannot_be_reinterpreted():
    copy = Copy()
    stages = memdesc([4, 4, 32], padded("256:+4", (4, 32)), "i32")
    rows = memdesc([16, 32], padded("256:+4", (16, 32)), "i32")
    buffer = copy.value(f"ttg.local_alloc : () -> {stages}")
    copy.value(f"ttg.memdesc_reinterpret {buffer} : {stages} -> {rows}")
    assert_refused(copy, "padding in different places")


def assert_reads_far_away(copy, argument):
    """With its stride cut to 32 bits, the copy would stay in bounds."""
    with pytest.raises(amdgl.HazardError) as hazard:
        amdgl.simulate(copy.allocate().start_load().compiled(), (1, 1, 1), argument)
    assert hazard.value.kind == "out-of-bounds"


@pytest.mark.parametrize("dim", range(4))
def test_each_stride_keeps_its_highest_bit(dim):
    """Pitfall 25."""
    shape, strides = (2, 2, 2, 2, 4), [32, 16, 8, 4, 1]
    strides[dim] += 2**47
    assert_reads_far_away(Copy(shape, plain(5), num_warps=1).describe(shape, strides), counting(*shape))


def test_stride_from_the_host_keeps_its_highest_bit():
    """Pitfall 25."""
    row = np.lib.stride_tricks.as_strided(counting(32), (1, 32), (4 * 2**47, 4))
    copy = Copy().take_from_host()
    copy.update(f"add_offsets = [{copy.numbers((1, 0))}]")
    assert_reads_far_away(copy, amdgl.TensorDescriptor(row, copy.shape))


@pytest.mark.parametrize(
    ("step", "padding", "message"), [(2, "zero", "contiguous in its last"), (1, "nan", "zeros only")]
)
def test_host_descriptor_that_tdm_cannot_follow_is_refused(step, padding, message):
    """Pitfall 25."""
    kernel = Copy().take_from_host().allocate().start_load().compiled()
    descriptor = amdgl.TensorDescriptor(counting(16, 64)[:, ::step], (16, 32), padding=padding)
    with pytest.raises(amdgl.SimulationError, match=message):
        amdgl.simulate(kernel, (1, 1, 1), descriptor)


@pytest.mark.parametrize("by_rows", [False, True], ids=["load", "gather"])
def test_each_workgroup_stops_at_the_edge(by_rows):
    """The second has the right half of the columns. Pitfall 26."""
    source, copy = counting(16, 20), Copy().describe((16, 20)).allocate()
    copy.start_rows("gather", "to") if by_rows else copy.start_load()
    text = str(copy.read_out()).replace("order = [1, 0]", "order = [1, 0], CGALayout = [[0, 1]]")
    kernel = amdgl.compile(text.replace('num-ctas" = 1', 'num-ctas" = 2'))
    expected = np.pad(source, [(0, 0), (0, 12)])
    assert_launch_gives(kernel, (1, 1, 1), [source, np.full_like(expected, -1)], {1: expected})


@pytest.mark.parametrize("offsets", [(0, 0), (7, 20), (12, 44), (13, 0), (40, 90), (2**31 - 1, 0)])
def test_each_wave_stops_at_the_edge(offsets):
    """Pitfall 26."""
    source = counting(13, 45)
    assert_loads(
        Copy().describe(source.shape, offsets=offsets).allocate(), source, source[offsets[0] :, offsets[1] :]
    )


@pytest.mark.parametrize("offsets", [(-1, 0), (0, -1), (-(2**31), 0)])
def test_negative_offset_puts_the_whole_tile_out_of_bounds(offsets):
    """Pitfall 26."""
    source = counting(20, 4096)
    assert_loads(Copy().describe(source.shape, (2**20, 1), offsets).allocate(), source, source[:0])


def test_bounds_can_be_set_and_offsets_taken_back():
    copy, source = Copy(), counting(40, 40)
    copy.describe(source.shape, offsets=(30, 30))
    copy.update(f"add_offsets = [{copy.numbers((-28, -27))}] set_bounds = [{copy.numbers((9, 21))}]")
    assert_loads(copy.allocate(), source, source[2:11, 3:24])


def test_any_predicate_but_zero_switches_a_descriptor_on():
    copy, source = Copy(), counting(16, 32)
    copy.describe(source.shape).update(f"pred = {copy.constant(2)}")
    assert_loads(copy.allocate(), source, source)


@pytest.mark.parametrize(
    ("encoding", "whole", "start"),
    [
        (padded("32:+4", (64, 32)), (64, 32), [48, 0]),
        (PLAIN, (32, 64), [16, 32]),
        (PLAIN, (16, 128), [0, 64]),
    ],
)
def test_load_into_a_slice(encoding, whole, start):
    """The row pitch of a slice of columns becomes padding. Pitfall 27."""
    source = counting(16, 32)
    assert_loads(Copy(encoding=encoding).describe(source.shape).allocate(whole, start), source, source)


@pytest.mark.parametrize(
    ("encoding", "whole", "message"),
    [(PLAIN, (16, 256), "1 to 128 whole dwords"), (padded("128:+4", (16, 64)), (16, 64), "one kind of gap")],
)
def test_slice_whose_pitch_cannot_be_expressed_is_refused(encoding, whole, message):
    """Pitfall 27."""
    assert_refused(Copy(encoding=encoding).describe((16, 32)).allocate(whole, [0, 32]).start_load(), message)


@pytest.mark.parametrize("by_rows", [False, True], ids=["store", "scatter"])
@pytest.mark.parametrize("columns", [20, 50])
def test_padded_store_writes_no_padding(columns, by_rows):
    """Pitfall 28."""
    target, tile = -counting(14, columns), counting(16, 32)
    expected = target.copy()
    expected[:, :32] = tile[:14, :columns]
    copy = Copy(encoding=padded("32:+8", (16, 32))).describe(target.shape).allocate().write_back(by_rows)
    assert_launch_gives(copy.compiled(), (1, 1, 1), [target, tile], {0: expected})


def test_store_from_a_slice_with_a_gap_after_several_rows_is_refused():
    """Pitfall 28."""
    copy = Copy((2, 4, 8), plain(3), num_warps=1).describe((2, 4, 8), (32, 8, 1))
    assert_refused(copy.allocate((2, 8, 8), [0, 0, 0]).start_store(), "end of each row")


@pytest.mark.parametrize("pair", ["16:+4", "64:+4"])
def test_store_with_padding_elsewhere_than_after_each_row_is_refused(pair):
    """Pitfall 28."""
    assert_refused(
        Copy(encoding=padded(pair, (16, 32))).describe((16, 32)).allocate().write_back(), "each row"
    )


def test_descriptor_may_have_more_unit_dimensions_than_its_buffer():
    """Pitfall 29."""
    source, block = counting(2, 3, 14, 30), f"1x1x16x32xi32, {padded('32:+4', (1, 1, 16, 32))}"
    copy = Copy(encoding=padded("32:+4", (16, 32))).describe(
        source.shape, (1260, 420, 30, 1), (1, 2, 0, 0), block
    )
    assert_loads(copy.allocate(), source, source[1, 2])


@pytest.mark.parametrize("shape", [(64,), (2, 32), (2, 4, 8), (2, 1, 4, 8), (2, 2, 2, 2, 4), (8, 2, 1, 2, 4)])
def test_waves_share_out_a_tile_of_any_rank(shape):
    """The tensor ends within the tile's first and last dimensions. Pitfall 29."""
    sizes = [side - (dim in (0, len(shape) - 1)) for dim, side in enumerate(shape)]
    source = counting(*sizes)
    copy = Copy(shape, plain(len(shape))).describe(sizes, [stride // 4 for stride in source.strides])
    copy.allocate().start_load().read_out(copy.random_blocked(np.random.default_rng(0), len(shape)))
    expected = np.pad(source, [(0, side - size) for side, size in zip(shape, sizes)])
    assert_launch_gives(copy.compiled(), (1, 1, 1), [source, np.full_like(expected, -1)], {1: expected})


@pytest.mark.parametrize(
    ("encoding", "block", "message"),
    [
        (PLAIN, "32x16xi32", "only in dimensions of size 1"),
        (PLAIN, f"16x32xi32, {padded('32:+4', (16, 32))}", "the same shared layout"),
        (PLAIN.replace("[1, 0]", "[0, 1]"), "16x32xi32", "row-major"),
        (PLAIN.replace("maxPhase = 1", "maxPhase = 4"), "16x32xi32", "swizzl"),
    ],
)
def test_buffer_that_lies_otherwise_than_the_block_is_refused(encoding, block, message):
    """Pitfall 29."""
    assert_refused(Copy(encoding=encoding).describe((16, 32), block=block).allocate().start_load(), message)


def test_rank_and_element_that_the_fields_cannot_hold_are_refused():
    assert_refused(Copy().describe((1,) * 6, (1,) * 6, block="1x1x1x1x16x32xi32"), "1 to 5 dimensions")
    assert_refused(Copy(element="i1").describe((16, 32)), "1, 2, 4 or 8 bytes")


def test_prefetch_asks_for_each_line_that_is_in_bounds():
    copy, lines = Copy((16, 512)), ((16, 8), "i64", BLOCKED)
    copy.describe((12, 300), (400, 1))
    operands = f"{copy.descriptor}[{copy.numbers((2, 10))}], {copy.value('arith.constant true')}"
    prefetch = f"amdg.tdm_prefetch {operands}, speculative = false returnOffsets"
    copy.store(copy.value(f"{prefetch} : {copy.type} -> {tensor(*lines)}"), *lines)
    rows, columns = np.ogrid[2:18, 10:522:64]
    expected = np.where((rows < 12) & (columns < 300), rows * 400 + columns, 0)
    arguments = [counting(12, 400), np.full((16, 8), -1)]
    assert_launch_gives(copy.compiled(), (1, 1, 1), arguments, {1: expected})


def test_a_gather_arrives_once_an_instruction_and_a_store_once_a_wave():
    """The gather takes two instructions a wave. An early or a missing arrival is a hazard. Pitfall 13."""
    copy, table = Copy((64, 32)), counting(64, 32)
    copy.describe(table.shape).allocate()
    cell = memdesc([1], PLAIN.replace("[1, 0]", "[0]"), "i64")
    barrier = copy.value(f"ttg.local_alloc : () -> {cell}")
    copy.line(f"amdg.init_barrier {barrier}, 8 : {cell}")
    parent = BLOCKED.replace("[1, 1]", "[16, 1]").replace("[4, 8]", "[1, 32]")
    picks = ([64], "i32", f"#ttg.slice<{{dim = 1, parent = {parent}}}>")
    types = f"{copy.buffer_type}, {cell} -> {copy.type}"
    gather = f"amdg.async_tdm_gather {copy.descriptor}[{copy.load(*picks)}] to {copy.buffer}"
    copy.value(f"{gather}, barrier = {barrier} : {tensor(*picks)}, {types}")
    copy.line(f"amdg.wait_barrier {barrier}, {copy.constant(0)} : {cell}")
    store = f"amdg.async_tdm_copy_local_to_global {copy.describe(table.shape).descriptor} from {copy.buffer}"
    for _ in range(2):
        copy.value(f"{store}, barrier = {barrier} : {types}")
    copy.line(f"amdg.wait_barrier {barrier}, {copy.constant(1)} : {cell}")
    arguments = [table, np.arange(63, -1, -1, dtype=np.int32), np.zeros_like(table)]
    assert_launch_gives(copy.compiled(), (1, 1, 1), arguments, {2: table[::-1]})


def test_a_wave_with_nothing_to_move_does_not_arrive():
    """Two of four waves have an element each. Pitfall 13. Pitfall 29."""
    copy, source, cell = Copy((1, 2)), counting(1, 2), memdesc([1], plain(1), "i64")
    copy.describe(source.shape).allocate()
    barrier = copy.value(f"ttg.local_alloc : () -> {cell}")
    copy.line(f"amdg.init_barrier {barrier}, 2 : {cell}")
    load = f"amdg.async_tdm_copy_global_to_local {copy.descriptor} into {copy.buffer}"
    copy.value(f"{load}, barrier = {barrier} : {copy.type}, {cell} -> {copy.buffer_type}")
    copy.line(f"amdg.wait_barrier {barrier}, {copy.constant(0)} : {cell}")
    assert_launch_gives(copy.read_out().compiled(), (1, 1, 1), [source, np.zeros_like(source)], {1: source})


def test_few_transfers_are_ever_in_flight():
    source = counting(16, 32)
    copy = Copy().describe(source.shape)
    for _ in range(14):
        copy.allocate().start_load()
    steps = re.findall(r"tensor_load_to_lds|s_wait_tensorcnt 0xa", copy.read_out().compiled().asm["amdgcn"])
    assert steps[-27:] == ["tensor_load_to_lds", "s_wait_tensorcnt 0xa"] * 13 + ["tensor_load_to_lds"]


def test_target_without_tdm_is_refused():
    """Pitfall 36."""
    assert_refused(Copy(arch="gfx950").describe((16, 32)).allocate().start_load(), "gfx950")


def test_a_gather_of_which_each_workgroup_holds_one_column():
    trial = generate(np.random.default_rng(2493))
    assert (
        "async_tdm_gather" in trial.source
        and "memdesc<4x2xi32" in trial.source
        and "CGALayout" in trial.source
    )
    trial.check()
