// RUN: amdgl-opt %s -p tritongpu-coalesce | filecheck %s

// The columns are contiguous in memory, so a thread takes 16 bytes of one.
// CHECK: #[[COLUMNS:.*]] = #ttg.blocked<{sizePerThread = [8, 1], threadsPerWarp = [8, 8], warpsPerCTA = [1, 4], order = [0, 1]}>
// CHECK: tt.load {{.*}} : tensor<64x64x!tt.ptr<f16>, #[[COLUMNS]]>
// CHECK-NEXT: ttg.convert_layout
#plain = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 64], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  tt.func public @kernel(%pointers: tensor<64x64x!tt.ptr<f16>, #plain> {tt.contiguity = dense<[64, 1]> : tensor<2xi32>, tt.divisibility = dense<[16, 2]> : tensor<2xi32>}) {
    %0 = tt.load %pointers : tensor<64x64x!tt.ptr<f16>, #plain>
    tt.return
  }
}
