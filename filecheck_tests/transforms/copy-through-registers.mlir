// RUN: amdgl-opt %s -p amdgl-copy-through-registers 2>&1 | filecheck %s --check-prefix=REMARK
// RUN: amdgl-opt %s -p amdgl-copy-through-registers | filecheck %s

#b = #ttg.blocked<{sizePerThread = [2], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!pointers = tensor<512x!tt.ptr<f16>, #b>
!tile = !ttg.memdesc<512xf16, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  // Pitfall 20.
  // REMARK: remark: this copy goes through registers: gfx942 copies 32 bits a lane, and the mask is proved constant over only 1
  // CHECK-LABEL: @ragged_mask
  // CHECK-NEXT: %[[TILE:.*]] = tt.load %p, %mask, %other
  // CHECK-NEXT: ttg.local_store %[[TILE]], %tile
  // CHECK-NEXT: %[[TOKEN:.*]] = ub.poison
  // CHECK-NEXT: ttg.async_commit_group tokens %[[TOKEN]]
  tt.func @ragged_mask(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile,
                       %mask: tensor<512xi1, #b>, %other: tensor<512xf16, #b>) {
    %token = ttg.async_copy_global_to_local %p, %tile mask %mask other %other : !pointers -> !tile
    ttg.async_commit_group tokens %token
    tt.return
  }

  // REMARK: remark: {{.*}} aligned to only 2 bytes; align the pointer
  // CHECK-LABEL: @unaligned_base
  // CHECK:      amdg.buffer_load %base[
  // CHECK-NEXT: ttg.local_store
  // CHECK-NEXT: tt.return
  tt.func @unaligned_base(%base: !tt.ptr<f16>, %tile: !tile) {
    %offsets = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32, #b>
    amdg.buffer_load_to_local %base[%offsets] into %tile : !tt.ptr<f16>[tensor<512xi32, #b>] -> !tile
    tt.return
  }

  // CHECK-LABEL: @legal
  // CHECK-NEXT: ttg.async_copy_global_to_local
  tt.func @legal(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile) {
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    tt.return
  }
}
