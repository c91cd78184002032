"""`amdgl.simulate_triton`: code that was written for a GPU runs unchanged."""

import re

import pytest

import amdgl
from amdgl.targets import TARGETS

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton.experimental import gluon  # noqa: E402
from triton.experimental.gluon import language as gl  # noqa: E402
from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402

pytestmark = pytest.mark.usefixtures("triton_cache")


@pytest.fixture
def gpu():
    with amdgl.simulate_triton("gfx950") as gpu:
        yield gpu


@triton.jit
def scale(src, dst, factor, BLOCK: tl.constexpr = 64):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(dst + offsets, tl.load(src + offsets) * factor)


def scaled(x, factor):
    assert x.is_cuda and x.device.type == "cuda"
    y = torch.empty(x.shape, dtype=x.dtype, device=x.device)
    scale[(x.numel() // 64,)](x.contiguous(), y, factor)
    return y


class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return scaled(x, 3.0)

    @staticmethod
    def backward(ctx, gradient):
        return scaled(gradient, 3.0)


@triton.jit
def next_tile(src, dst):
    dst.store([0, 0], src.load([16, 0]) + 1)


@pytest.mark.parametrize("compiler", ["ttir", "ttgir", "triton"])
@pytest.mark.parametrize("arch", ["gfx1250", "gfx942"])
def test_each_compiler_takes_descriptors(arch, compiler):
    with amdgl.simulate_triton(arch, compiler):
        x, y = torch.randn(40, 32, device="cuda").bfloat16(), torch.zeros(16, 32, device="cuda").bfloat16()
        src = TensorDescriptor(x[4:], [24, 32], [32, 1], [16, 32])
        compiled = next_tile[(1,)](src, TensorDescriptor.from_tensor(y, [16, 32]))
        assert torch.equal(y[:8], x[20:28] + 1) and (y[8:] == 1).all()
    assert arch in compiled.asm["amdgcn"] and compiled.n_regs > 0
    assert ("amdgl" in compiled.asm["llir"]) == (compiler != "triton")
    options = {"arch": arch, "num_warps": 4, "num_stages": 2}
    ours = amdgl.compile_to("ttgir", compiled.asm["ttir"], **options)
    assert (compiled.asm["ttgir"] == ours) == (compiler == "ttir")


@triton.jit
def square(src, dst):
    tile = src.load([0, 0])
    dst.store([0, 0], tl.dot(tile, tile))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("arch", "capability", "lanes", "instruction"),
    [
        ("gfx90a", (9, 0), 64, "v_mfma_f32_16x16x16f16"),
        *((f"gfx110{stepping}", (11, 0), 32, "v_wmma_f32_16x16x16_f16") for stepping in range(3)),
        *((f"gfx115{stepping}", (11, 5), 32, "v_wmma_f32_16x16x16_f16") for stepping in range(2)),
        *((f"gfx120{stepping}", (12, 0), 32, "v_wmma_f32_16x16x16_f16") for stepping in range(2)),
        ("gfx1250-strict", (12, 5), 32, "v_wmma_f32_16x16x4_f32"),
    ],
)
def test_each_chip_is_described_and_multiplies(arch, capability, lanes, instruction):
    with amdgl.simulate_triton(arch):
        properties, target = (
            torch.cuda.get_device_properties(0),
            triton.runtime.driver.active.get_current_target(),
        )
        assert (
            (properties.gcnArchName, properties.warp_size) == (target.arch, target.warp_size) == (arch, lanes)
        )
        assert torch.cuda.get_device_capability() == capability
        x, y = torch.randint(-4, 5, (32, 32), device="cuda").half(), torch.zeros(32, 32, device="cuda")
        compiled = square[(1,)](*(TensorDescriptor.from_tensor(each, [32, 32]) for each in (x, y)))
        assert torch.equal(y, x.float() @ x.float())
    assert instruction in compiled.asm["amdgcn"]


@pytest.mark.thorough
@pytest.mark.parametrize(("mode", "spreads"), [("wgp", 1), ("cu", 0)])
def test_a_launch_chooses_the_workgroup_processor_mode(mode, spreads):
    with amdgl.simulate_triton("gfx1100"):
        x = torch.ones(64, device="cuda")
        compiled = scale[(1,)](x, torch.empty_like(x), 2.0, wgp_cu_mode=mode)
    assert f".amdhsa_workgroup_processor_mode {spreads}" in compiled.asm["amdgcn"]


def test_autograd_launches_in_both_directions(gpu):
    x = torch.randn(128, device="cuda", requires_grad=True)
    Triple.apply(x).square().sum().backward()
    torch.testing.assert_close(x.grad, 18 * x)
    torch.testing.assert_close(torch.autograd.grad(Triple.apply(x).sum(), x)[0], torch.full_like(x, 3))
    assert gpu.launches == {"scale": 4}


@triton.jit
def increment_each(table):
    pointers = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, 64)
    tl.store(pointers, tl.load(pointers) + 1)


def test_a_kernel_follows_a_table_of_pointers(gpu):
    x, y = torch.zeros(64, device="cuda"), torch.zeros(100, device="cuda")
    increment_each[(2,)](torch.tensor([x.data_ptr(), y[36:].data_ptr()], device="cuda"))
    assert (x == 1).all() and (y[36:] == 1).all() and not y[:36].any()
    with pytest.raises(amdgl.HazardError, match="out-of-bounds"):
        increment_each[(1,)](torch.tensor([y[37:].data_ptr()], device="cuda"))


def test_a_compiled_kernel_takes_an_address_as_its_pointer(gpu):
    x, y = torch.ones(128, device="cuda"), torch.zeros(64, device="cuda")
    scale[(1,)](x, y, 2.0)[(1, 1, 1)](y.data_ptr(), x[64:].data_ptr(), 3.0, 64)
    assert (x[:64] == 1).all() and (x[64:] == 6).all()


def test_amdgls_gluon_is_launched_on_the_same_gpu(gpu):
    from amdgl import gluon
    from amdgl.gluon import language as gl

    @gluon.jit
    def one(out):
        gl.store(out, 1.0)

    out = torch.zeros(1, device="cuda")
    assert one[(1,)](out).metadata.arch == "gfx950" and out == 1 and gpu.launches == {"one": 1}


def test_a_transfer_copies_and_nothing_else_does(gpu):
    host = torch.ones(64)
    for move in (host.cuda, lambda: host.to("cuda:0"), lambda: torch.as_tensor(host.numpy(), device=0)):
        x = move()
        scale[(1,)](x, x, 2.0)
        assert x.is_cuda and x.to("cuda") is x and x.to(x.device, x.dtype) is x and (x == 2).all()
        assert not host.is_cuda and (host == 1).all()
    back = x.cpu()
    x.zero_()
    assert back.device.type == "cpu" and (back == 2).all() and back.to(x).is_cuda
    assert not torch.empty(64).copy_(x).is_cuda and (x[3:] * torch.tensor(2.0)).is_cuda
    assert torch.nn.Linear(2, 2).to(device="cuda").weight.is_cuda
    with torch.device("cuda"):
        assert torch.ones(1).is_cuda


def test_an_empty_tensor_cannot_hold_an_earlier_result(gpu):
    torch.ones(64, device="cuda")
    assert (torch.empty(64, device="cuda") > 1e9).all()


def test_libraries_find_a_gpu(gpu):
    assert torch.cuda.is_available() and torch.version.hip and torch.cuda.get_device_capability() == (9, 5)
    assert torch.cuda.get_device_properties("cuda").gcnArchName == "gfx950"
    assert isinstance(torch.cuda.current_stream(), torch.cuda.Stream | None)
    assert isinstance(torch.default_generator, torch.Generator | None)
    with torch.cuda.device(0), torch.cuda.stream(torch.cuda.Stream()), torch.autocast("cuda"):
        x = torch.randn(2, 2, device="cuda", generator=torch.Generator(device="cuda").manual_seed(1))
        assert (x @ x).dtype == torch.get_autocast_dtype("cuda") == torch.float16
    assert x.device == triton.runtime.driver.active.get_active_torch_device()


def test_a_model_loads_and_trains_with_checkpoints(gpu, tmp_path):
    from torch.utils.checkpoint import checkpoint

    torch.save(torch.ones(64), tmp_path / "weight.pt")
    assert not torch.load(tmp_path / "weight.pt").is_cuda
    weight = torch.nn.Parameter(torch.load(tmp_path / "weight.pt", map_location="cuda"))
    checkpoint(lambda x: Triple.apply(x).square(), weight, use_reentrant=False).sum().backward()
    torch.optim.SGD([weight], lr=0.5).step()
    assert (weight == -8).all() and gpu.launches == {"scale": 3}


def test_tritons_interpreter_cannot_take_the_simulators_place(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(amdgl.SimulationError, match="TRITON_INTERPRET"), amdgl.simulate_triton("gfx950"):
        pass


def test_a_custom_op_runs_its_cuda_kernel(gpu):
    @torch.library.custom_op("amdgl_tests::halve", mutates_args=(), device_types="cuda")
    def halve(x: torch.Tensor) -> torch.Tensor:
        return scaled(x, 0.5)

    halve.register_autograd(lambda ctx, gradient: halve(gradient))
    x = torch.randn(64, device="cuda", requires_grad=True)
    torch.ops.amdgl_tests.halve(x).sum().backward()
    assert torch.equal(halve(x), x / 2) and (x.grad == 0.5).all() and gpu.launches == {"scale": 3}


@pytest.mark.parametrize("autotune, block, launches", [(True, 256, 3), (False, 64, 2)])
def test_the_autotuner_skips_what_does_not_fit(autotune, block, launches):
    configurations = [
        triton.Config({"BLOCK": size}, num_warps=warps) for size, warps in ((256, 32), (64, 1), (256, 1))
    ]
    tuned = triton.autotune(configurations, key=[])(scale)
    with amdgl.simulate_triton("gfx950", autotune=autotune) as gpu:
        x, y = torch.randn(1 << 15, device="cuda"), torch.empty(1 << 15, device="cuda")
        tuned[lambda meta: (len(x) // meta["BLOCK"],)](x, y, 2.0)
        assert torch.equal(y, 2 * x) and tuned.cache
    assert tuned.best_config.kwargs == {"BLOCK": block} and gpu.launches == {"scale": launches}
    assert not tuned.cache


def test_benchmarks_and_events_read_one_clock(gpu):
    x, start, end = torch.ones(1 << 15, device="cuda"), torch.cuda.Event(True), torch.cuda.Event(True)
    start.record()
    one = triton.testing.do_bench(lambda: scaled(x[:64], 2.0))
    many = triton.testing.do_bench_cudagraph(lambda: scaled(x, 2.0))
    end.record()
    assert 0 < one < many and start.elapsed_time(end) == pytest.approx(one + many)


@gluon.jit
def early_read(src, dst):
    layout: gl.constexpr = gl.BlockedLayout([4], [32], [4], [0])
    offsets = gl.arange(0, 512, layout)
    tile = gl.allocate_shared_memory(gl.float32, [512], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    gl.amd.gfx1250.async_copy.global_to_shared(tile, src + offsets)
    gl.amd.gfx1250.async_copy.commit_group()
    gl.store(dst + offsets, tile.load(layout))


def test_a_hazard_in_tritons_gluon_is_reported_at_its_line():
    x, y = torch.randn(512), torch.zeros(512)
    with amdgl.simulate_triton("gfx1250"), pytest.raises(amdgl.HazardError, match="race") as caught:
        early_read[(1,)](x, y)
    assert caught.value.location.line == early_read.fn.__code__.co_firstlineno + 7
    assert caught.value.location.file.endswith("test_triton_simulation.py")
    with amdgl.simulate_triton("gfx1250", ignore=["race"]):
        early_read[(1,)](x, y)
    assert torch.equal(x, y)


@triton.jit(debug=True)
def positive(src):
    tl.device_print("seen", tl.load(src))
    tl.device_assert(tl.load(src) > 0, "must be positive")


def test_prints_and_asserts_keep_their_text():
    lines = []
    with (
        amdgl.simulate_triton("gfx942", output=lines.append),
        pytest.raises(amdgl.SimulationError, match="must be positive"),
    ):
        positive[(1,)](torch.tensor([-3], device="cuda"), num_warps=1)
    assert re.search("seen.*-3", lines[0])


def test_it_survives_a_reset_of_triton(gpu):
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.reset()
        triton.runtime.driver.reset_active()
        x = torch.ones(32, device="cuda")
        assert "amdgl" in scale[(1,)](x, x, 2.0, 32).asm["llir"] and (x == 2).all()


def test_simulations_nest_and_leave_nothing_behind():
    from triton.backends.amd.compiler import HIPBackend

    owners = [torch.cuda, torch.version, torch.autocast, triton.testing, triton.runtime.driver, HIPBackend]
    owners += [triton.JITFunction, triton.runtime.Autotuner, triton.compiler.CompiledKernel]

    def state():
        return [dict(vars(each)) for each in owners], torch.Generator, torch._C._len_torch_function_stack()

    def launch():
        x = torch.empty(64, device="cuda")  # In place, Triton's own code would race between its waves.
        compiled = scale[(1,)](torch.ones(64, device="cuda"), x, 2.0)
        assert (x == 2).all() and torch.cuda.get_device_properties(0).gcnArchName == compiled.metadata.arch
        return compiled.metadata.arch, "amdgl" in compiled.asm["llir"]

    with amdgl.simulate_triton("gfx950"):  # Torch adds to its modules when it imports more of itself.
        pass
    before = state()
    with pytest.raises(ZeroDivisionError), amdgl.simulate_triton("gfx950"):
        assert launch() == ("gfx950", True)
        with amdgl.simulate_triton("gfx942", "triton"):
            assert launch() == ("gfx942", False)
        assert launch() == ("gfx950", True)
        raise ZeroDivisionError
    assert state() == before and not scale.device_caches


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"arch": "gfx9000"}, f"amdgl compiles for {', '.join(TARGETS)}"),
        ({"arch": "gfx950", "compiler": "llvm"}, "none of ttir, ttgir, triton"),
        ({"arch": "gfx950", "num_wraps": 2}, "did you mean 'num_warps'"),
        ({"arch": "gfx950", "compiler": "triton", "num_stages": 2}, "does not take amdgl's options"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(amdgl.AmdglError, match=message), amdgl.simulate_triton(**settings):
        pass
