// RUN: amdgl-opt %s --split-input-file -p amdgl-merge-cluster | filecheck %s

// CHECK-NOT: CGALayout
// CHECK: "ttg.num-ctas" = 1
// CHECK: @across
#by_row = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [1, 1], order = [1, 0], CGALayout = [[1, 0]]}>
#by_column = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 1], order = [1, 0], CGALayout = [[0, 1]]}>
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @across(%x: tensor<16x16xf32, #by_row>) -> tensor<16x16xf32, #by_column> {
    %0 = ttg.convert_layout %x : tensor<16x16xf32, #by_row> -> tensor<16x16xf32, #by_column>
    tt.return %0 : tensor<16x16xf32, #by_column>
  }
}

// -----

// CHECK: "ttg.num-ctas" = 2
// CHECK: @within
#wide = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [1, 1], order = [1, 0], CGALayout = [[1, 0]]}>
#tall = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 1], order = [1, 0], CGALayout = [[1, 0]]}>
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @within(%x: tensor<16x16xf32, #wide>) {
    %0 = ttg.convert_layout %x : tensor<16x16xf32, #wide> -> tensor<16x16xf32, #tall>
    tt.return
  }
}
