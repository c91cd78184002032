// RUN: amdgl-opt %s -p tritonamdgpu-in-thread-transpose | filecheck %s

// B's memory runs along N, so a thread takes four neighbouring rows of K in place of four distant ones.
// CHECK: [[RUNS:#blocked[0-9]*]] = #ttg.blocked<{sizePerThread = [4, 8], threadsPerWarp = [4, 16]
// CHECK: tt.load {{%.*}} : tensor<64x128x!tt.ptr<f16>, [[RUNS]]>
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 16], warpsPerCTA = [4, 1], order = [1, 0]}>
#mma = #ttg.amd_mfma<{version = 3, warpsPerCTA = [2, 2], instrShape = [32, 32, 8], isTransposed = true}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 4}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 4}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  tt.func public @kernel(%a: tensor<64x64xf16, #a>, %from: tensor<64x128x!tt.ptr<f16>, #rows>, %to: tensor<64x128x!tt.ptr<f32>, #mma>) {
    %zero = arith.constant dense<0.0> : tensor<64x128xf32, #mma>
    %loaded = tt.load %from : tensor<64x128x!tt.ptr<f16>, #rows>
    %b = ttg.convert_layout %loaded : tensor<64x128xf16, #rows> -> tensor<64x128xf16, #b>
    %product = tt.dot %a, %b, %zero : tensor<64x64xf16, #a> * tensor<64x128xf16, #b> -> tensor<64x128xf32, #mma>
    tt.store %to, %product : tensor<64x128x!tt.ptr<f32>, #mma>
    tt.return
  }
}
