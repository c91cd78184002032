// RUN: amdgl-opt %s -t asm | filecheck %s

// Only the branch uses the loaded value, but other waves may overwrite it after the barrier.
// CHECK: ds_load_b32
// CHECK: s_barrier_signal
// CHECK: s_cbranch
#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func public @kernel(%out: !tt.ptr<f32>, %go: i1) {
    %buffer = ttg.local_alloc : () -> !ttg.memdesc<128xf32, #shared, #ttg.shared_memory, mutable>
    %values = ttg.local_load %buffer : !ttg.memdesc<128xf32, #shared, #ttg.shared_memory, mutable> -> tensor<128xf32, #blocked>
    ttg.barrier local
    scf.if %go {
      %places = tt.splat %out : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>, #blocked>
      tt.store %places, %values : tensor<128x!tt.ptr<f32>, #blocked>
    }
    tt.return
  }
}
