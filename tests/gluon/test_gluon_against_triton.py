"""Holds the language's names, signatures, type rules and layout helpers to Triton's."""

import inspect
from importlib import import_module
from itertools import product

import pytest
from cases import needs_triton

from amdgl import CompileError
from amdgl.gluon import language as gl
from amdgl.gluon.language._casts import common_type
from amdgl.layouts import distributed_layout

pytestmark = needs_triton
MODULES = """. .amd.cdna5 .amd.gfx1250 .language .language.amd .language.amd.hint .language.amd.cdna3
    .language.amd.cdna4 .language.amd.cdna4.async_copy .language.amd.cdna5 .language.amd.gfx1250
    .language.amd.cdna5.async_copy .language.amd.cdna5.tdm .language.amd.cdna5.mbarrier
    .language.amd.cdna5.cluster .language.amd.rdna3 .language.amd.rdna4"""
OTHER_HARDWARE = {"nvidia", "NVMMADistributedLayout", "NVMMASharedLayout"}
TRITONS_MACHINERY = {"fpsan", "GluonASTSource", "GluonJITFunction", "base_type", "base_value", "tuple"}


def parameters(function):
    function = getattr(function, "fn", function)
    return [
        (each.name, each.kind, getattr(each.default, "name", each.default or None))
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_")
    ]


def assert_same_names(ours, theirs, names):
    for name in sorted(set(names) - OTHER_HARDWARE - TRITONS_MACHINERY):
        assert hasattr(ours, name), name
        if callable(getattr(theirs, name)):
            mine, wanted = parameters(getattr(ours, name)), parameters(getattr(theirs, name))
            assert mine == wanted, name


def public(namespace):
    return getattr(namespace, "__all__", [name for name in vars(namespace) if not name.startswith("_")])


@pytest.mark.parametrize("path", MODULES.split())
def test_signatures(path):
    ours, theirs = (import_module(path, root) for root in ("amdgl.gluon", "triton.experimental.gluon"))
    assert_same_names(ours, theirs, public(theirs))


def test_methods_and_libdevice():
    from triton.experimental.gluon import language as ttgl
    from triton.language.extra.hip import libdevice

    view = ttgl.shared_memory_descriptor
    assert_same_names(
        gl.shared_memory_descriptor, view, [each for each in public(view) if callable(vars(view)[each])]
    )
    assert_same_names(gl.extra.libdevice, libdevice, set(public(libdevice)) - {"core"})
    # These three fail in Triton's Gluon too.
    assert {name for name in public(ttgl.tensor) if not hasattr(gl.tensor, name)} == {
        "advance",
        "sort",
        "view",
    }


@pytest.mark.parametrize("divides", [False, True])
def test_promotion(divides):
    from triton.language import dtype
    from triton.language.semantic import TritonSemantic

    for first, second in product(dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES, repeat=2):
        try:
            wanted = TritonSemantic(None).computation_type_impl(
                dtype(first), False, dtype(second), False, divides
            )
        except TypeError:
            with pytest.raises(CompileError):
                common_type(gl.dtype(first), gl.dtype(second), divides)
        else:
            assert common_type(gl.dtype(first), gl.dtype(second), divides).name == wanted.name


def both(build):
    from triton.experimental.gluon import language as ttgl

    return build(gl), build(ttgl)


def assert_same_threads(ours, theirs):
    """The order of registers costs nothing to change."""
    theirs = gl.DistributedLinearLayout(**vars(theirs))
    mine, wanted = (distributed_layout(each.encoding, tuple(ours.shape)) for each in (ours, theirs))
    assert (sorted(mine.register), mine.thread) == (sorted(wanted.register), wanted.thread)


@pytest.mark.parametrize("shape", [[16, 4], [64, 4], [128, 8], [256, 16]])
@pytest.mark.parametrize("operand", [0, 1])
def test_scale_layouts(shape, operand):
    for side, warps, tiles in product((16, 32), ([1, 4], [2, 2]), ([1, 1], [2, 4])):

        def for_mfma(gl, fields=(4, [side, side, 64], True, warps, 32, tiles)):
            return gl.amd.cdna4.get_mfma_scale_layout(
                gl.DotOperandLayout(operand, gl.amd.AMDMFMALayout(*fields), 16), shape
            )

        assert_same_threads(*both(for_mfma))
    tilings = [([[0, 1], [1, 0]], []), ([[0, 2], [2, 0]], [[0, 1], [1, 0]]), ([[2, 1], [1, 0]], [[2, 0]])]
    for side, transposed, tiling, cga in product((16, 32), (False, True), tilings, ([], [[1, 0], [0, 1]])):

        def for_wmma(gl, fields=(3, transposed, *tiling, [side, 16, 128], cga)):
            return gl.amd.cdna5.get_wmma_scale_layout(
                gl.DotOperandLayout(operand, gl.amd.AMDWMMALayout(*fields), 16), shape
            )

        assert_same_threads(*both(for_wmma))


@pytest.mark.parametrize("shape", [[32, 64], [64, 64], [128, 64], [64, 256], [256, 128]])
def test_efficient_padding(shape):
    for side, operand, k_width, element, along_k in product(
        (16, 32), (0, 1), (4, 8, 16), ("fp16", "int8"), (True, False)
    ):

        def build(gl, side=side, operand=operand, k_width=k_width, element=element, along_k=along_k):
            layout = gl.DotOperandLayout(
                operand, gl.amd.AMDMFMALayout(4, [side, side, 32], True, [2, 2]), k_width
            )
            return gl.amd.cdna4.compute_efficient_padded_shared_layout(
                layout, shape, gl.dtype(element), along_k
            )

        ours, theirs = both(build)
        assert ours == (theirs and gl.PaddedSharedLayout(**vars(theirs))), (
            side,
            operand,
            k_width,
            element,
            along_k,
        )


@pytest.mark.parametrize("warps", [4, 8])
@pytest.mark.parametrize(
    "options", [{}, {"slice_m": 128, "slice_n": 64, "a_transposed": True}, {"transposed": False}]
)
def test_partitioned_layouts(warps, options):
    def build(gl):
        padded = gl.PaddedSharedLayout.with_identity_for([[128, 8]], [256, 128], [1, 0])
        return gl.amd.cdna5.make_partitioned_dot_layouts(
            256, 128, padded, padded, warps, [32, 16, 128], **options
        )

    ours, theirs = both(build)
    assert repr(ours) == repr(theirs)


def every_type(gl):
    """Types, and the layouts and values that answer queries about them."""
    scalars = [
        gl.dtype(name) for name in (*gl.dtype.SINT_TYPES, *gl.dtype.UINT_TYPES, *gl.dtype.FP_TYPES, "void")
    ]
    blocked = gl.BlockedLayout([1, 4], [4, 8], [2, 2], [1, 0], [[1, 0]])
    mfma = gl.amd.AMDMFMALayout(4, [16, 16, 32], True, [2, 2])
    wmma = gl.amd.AMDWMMALayout(3, True, [[0, 1], [1, 0]], cga_layout=[[0, 1]])
    swizzled = gl.SwizzledSharedLayout(1, 1, 1, [1, 0], [[1, 0]])
    padded = gl.PaddedSharedLayout.with_identity_for([[32, 4]], [16, 32], [1, 0])
    shared = [swizzled, padded, gl.SharedLinearLayout([[0, 1], [1, 0]], [[2, 0]])]
    yield from (blocked, mfma, wmma, *shared, gl.SliceLayout(0, blocked), gl.DotOperandLayout(1, wmma, 8))
    yield from (
        gl.AutoLayout(),
        gl.CoalescedLayout(),
        gl.tuple_type(scalars[:2]),
        gl.tuple_type(scalars[:1], ["x"]),
    )
    for scalar in scalars:
        pointer = gl.pointer_type(scalar)
        yield from (scalar, pointer, gl.pointer_type(pointer), gl.pointer_type(scalar, const=True))
        yield gl.pointer_type(scalar, "constant")
        for element in (scalar, pointer):
            yield gl.tensor(None, element)
            for type in (gl.block_type(element, [32]), gl.distributed_type(element, [16, 32], blocked)):
                yield from (type, gl.tensor(None, type))
    for element, layout in product(scalars[::3], shared):
        view = gl.shared_memory_descriptor(None, element, [16, 32], layout, [2, 16, 32])
        yield from (view, view.type)
    sizes = gl.tuple_type([gl.int32] * 2)
    yield gl.amd.cdna5.tdm.tensor_descriptor_type(gl.block_type(gl.float16, [16, 32]), sizes, sizes, padded)


def plain(answer):
    """An answer of either library, in a form that compares."""
    answer = answer.value if type(answer).__name__ == "constexpr" else answer
    if isinstance(answer, list | tuple) or type(answer).__name__ == "tuple":
        return list(map(plain, answer))
    return [each.name for each in answer] if isinstance(answer, type) else str(answer)


def ask(subject, name, gl):
    if name == "with_element_ty":
        return plain(subject.with_element_ty(gl.int8))
    if name == "is_dtype":
        return [subject.is_dtype(each) for each in ("fp16", "float16", "void")]
    answer = getattr(subject, name)
    return plain(answer() if inspect.isroutine(answer) else answer)


def test_every_query_of_every_type():
    from triton.experimental.gluon import language as ttgl

    differences, asked = {}, 0
    for ours, theirs in zip(every_type(gl), every_type(ttgl), strict=True):
        is_value = hasattr(theirs, "handle")
        names = {name for name in dir(theirs) if name[0] != "_"} - {"to_ir", "mangle", "verify"}
        for name in sorted(names if is_value else names - {"type"} | {"__str__"}):
            try:
                if is_value and callable(getattr(type(theirs), name, None)):
                    continue
                wanted = ask(theirs, name, ttgl)
            except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError):
                continue  # Triton has no answer, so no kernel that works there asks.
            asked += 1
            if not hasattr(ours, name) or ask(ours, name, gl) != wanted:
                differences[f"{type(theirs).__name__}.{name}"] = wanted
    assert not differences, differences
    assert asked > 5000


def test_which_types_are_equal():
    def equal_pairs(gl):
        types = [each for each in every_type(gl) if isinstance(each, gl.dtype)]
        return [(str(a), str(b)) for a, b in product(types, repeat=2) if a == b]

    ours, theirs = both(equal_pairs)
    assert ours == theirs
