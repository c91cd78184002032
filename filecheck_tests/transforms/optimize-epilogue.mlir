// RUN: amdgl-opt %s -p tritonamdgpu-optimize-epilogue | filecheck %s

// CHECK: tt.store {{%.*}}, %result : tensor<64x64x!tt.ptr<f32>, #mma>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 16], warpsPerCTA = [4, 1], order = [1, 0]}>
#mma = #ttg.amd_mfma<{version = 3, warpsPerCTA = [2, 2], instrShape = [32, 32, 8], isTransposed = true}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  tt.func public @kernel(%pointers: tensor<64x64x!tt.ptr<f32>, #rows>, %result: tensor<64x64xf32, #mma>) {
    %0 = ttg.convert_layout %result : tensor<64x64xf32, #mma> -> tensor<64x64xf32, #rows>
    tt.store %pointers, %0 : tensor<64x64x!tt.ptr<f32>, #rows>
    tt.return
  }
}
