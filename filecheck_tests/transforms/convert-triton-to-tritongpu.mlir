// RUN: amdgl-opt %s --convert-triton-to-tritongpu="target=hip:gfx950 num-warps=2" | filecheck %s

// CHECK: #[[ROW:.*]] = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [64], warpsPerCTA = [2], order = [0]}>
// CHECK: module attributes {{.*}}"ttg.num-warps" = 2 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64
// CHECK: tt.make_range {{.*}} tensor<32xi32, #[[ROW]]>
// CHECK-NEXT: ttg.convert_layout {{.*}} -> tensor<32xi32, #ttg.slice<{dim = 1
// CHECK-NEXT: tt.expand_dims
tt.func public @kernel() {
  %0 = tt.make_range {end = 32 : i32, start = 0 : i32} : tensor<32xi32>
  %1 = tt.expand_dims %0 {axis = 1 : i32} : tensor<32xi32> -> tensor<32x1xi32>
  tt.return
}
