// RUN: amdgl-opt %s --tritongpu-reduce-data-duplication | filecheck %s

#b = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[1, 0], [2, 0]]}, instrShape = [16, 16, 32]}>
#first = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>
!b = tensor<64x16xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>>

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {

// Only the conversion that a dot reads gets a buffer.
// CHECK-LABEL: @several_rounds
// CHECK-NEXT: ttg.convert_layout %other
// CHECK-NEXT: %[[BUFFER:.+]] = ttg.local_alloc %tile
// CHECK-NEXT: %[[A:.+]] = ttg.local_load %[[BUFFER]]
// CHECK-NEXT: tt.dot %[[A]]
tt.func @several_rounds(%tile: tensor<256x64xf16, #b>, %other: tensor<256x64xf16, #b>, %b: !b, %c: tensor<256x16xf32, #mma>) {
  %unread = ttg.convert_layout %other : tensor<256x64xf16, #b> -> tensor<256x64xf16, #first>
  %a = ttg.convert_layout %tile : tensor<256x64xf16, #b> -> tensor<256x64xf16, #first>
  %product = tt.dot %a, %b, %c : tensor<256x64xf16, #first> * !b -> tensor<256x16xf32, #mma>
  tt.return
}

// CHECK-LABEL: @most_of_lds
// CHECK-NEXT: ttg.convert_layout
tt.func @most_of_lds(%tile: tensor<2048x64xf16, #b>, %b: !b, %c: tensor<2048x16xf32, #mma>) {
  %a = ttg.convert_layout %tile : tensor<2048x64xf16, #b> -> tensor<2048x64xf16, #first>
  %product = tt.dot %a, %b, %c : tensor<2048x64xf16, #first> * !b -> tensor<2048x16xf32, #mma>
  tt.return
}
}
