// RUN: amdgl-opt %s --split-input-file -p allocate-shared-memory -t llvm | filecheck %s

#rows = #ttg.blocked<{sizePerThread = [2, 2], threadsPerWarp = [4, 8], warpsPerCTA = [1, 1], order = [1, 0]}>
#renumbered = #ttg.linear<{register = [[1, 0], [0, 1]], lane = [[0, 2], [0, 4], [0, 8], [2, 0], [4, 0]], warp = [], block = []}>
#swapped = #ttg.linear<{register = [[0, 1], [4, 0]], lane = [[0, 2], [0, 4], [0, 8], [2, 0], [1, 0]], warp = [], block = []}>
#rotated = #ttg.linear<{register = [[0, 1], [1, 0]], lane = [[0, 4], [0, 8], [2, 0], [4, 0], [0, 2]], warp = [], block = []}>
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: define {{.*}}renaming_is_free
  // CHECK-NOT: call
  // CHECK-NOT: addrspace(3)
  // CHECK: ret
  tt.func @renaming_is_free(%x: tensor<8x16xf32, #rows>) {
    %0 = ttg.convert_layout %x : tensor<8x16xf32, #rows> -> tensor<8x16xf32, #renumbered>
    %1 = amdg.in_thread_transpose %x : tensor<8x16xf32, #rows> -> tensor<8x16xf32, #renumbered>
    tt.return
  }

  // Four halves are two words, which one instruction trades between the halves of the wave.
  // CHECK-LABEL: define {{.*}}register_and_lane_trade_places
  // CHECK: llvm.amdgcn.permlane16.swap
  // CHECK-NOT: call
  // CHECK: ret
  tt.func @register_and_lane_trade_places(%x: tensor<8x16xf16, #rows>) {
    %0 = ttg.convert_layout %x : tensor<8x16xf16, #rows> -> tensor<8x16xf16, #swapped>
    tt.return
  }

  // CHECK-LABEL: define {{.*}}bytes_move_as_one_word
  // CHECK: llvm.amdgcn.ds.bpermute
  // CHECK-NOT: call
  // CHECK: ret
  tt.func @bytes_move_as_one_word(%x: tensor<8x16xi8, #rows>) {
    %0 = ttg.convert_layout %x : tensor<8x16xi8, #rows> -> tensor<8x16xi8, #rotated>
    tt.return
  }
}

// -----

#by_thread = #ttg.blocked<{sizePerThread = [16], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#by_lane = #ttg.linear<{register = [[32], [64], [128], [256]], lane = [[1], [2], [4], [8], [16]], warp = [[512], [1024]], block = []}>
#tall = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#wide = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [32, 1], warpsPerCTA = [1, 4], order = [1, 0]}>
// CHECK-LABEL: define {{.*}}one_wave_needs_no_barrier
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-COUNT-4: store <4 x float>
  // CHECK-NOT: s.barrier
  // CHECK: fence syncscope("wavefront")
  // CHECK-NOT: s.barrier
  // CHECK: ret
  tt.func @one_wave_needs_no_barrier(%x: tensor<2048xf32, #by_thread>) {
    %0 = ttg.convert_layout %x : tensor<2048xf32, #by_thread> -> tensor<2048xf32, #by_lane>
    tt.return
  }

  // Both layouts have rows 32 to 63 in their later registers, so those reuse the scratch.
  // CHECK-LABEL: define {{.*}}two_rounds
  // CHECK: store <4 x float>
  // CHECK: s.barrier
  // CHECK: load <4 x float>
  // CHECK: s.barrier
  // CHECK: store <4 x float>
  // CHECK: s.barrier
  // CHECK: load <4 x float>
  // CHECK-NOT: s.barrier
  // CHECK: ret
  tt.func @two_rounds(%x: tensor<64x16xf32, #tall>) {
    %0 = ttg.convert_layout %x : tensor<64x16xf32, #tall> -> tensor<64x16xf32, #wide>
    tt.return
  }
}
