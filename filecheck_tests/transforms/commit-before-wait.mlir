// RUN: amdgl-opt %s -p amdgl-commit-before-wait | filecheck %s

#b = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!pointers = tensor<128x!tt.ptr<f32>, #b>
!tile = !ttg.memdesc<128xf32, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // One path to the wait leaves a copy uncommitted. Pitfall 6.
  // CHECK-LABEL: @uncommitted
  // CHECK:      }
  // CHECK-NEXT: ttg.async_commit_group
  // CHECK-NEXT: ttg.async_wait
  // CHECK-NEXT: ttg.async_wait
  tt.func @uncommitted(%p: !pointers, %tile: !tile, %flag: i1) {
    scf.if %flag {
      ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    }
    ttg.async_wait {num = 0 : i32}
    ttg.async_wait {num = 0 : i32}
    tt.return
  }

  // CHECK-LABEL: @left_alone
  // CHECK:      ttg.async_copy_global_to_local
  // CHECK-NEXT: ttg.async_wait {num = 1 : i32}
  // CHECK-NEXT: ttg.async_commit_group
  // CHECK-NEXT: ttg.async_wait {num = 0 : i32}
  tt.func @left_alone(%p: !pointers, %tile: !tile) {
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    ttg.async_wait {num = 1 : i32}
    ttg.async_commit_group
    ttg.async_wait {num = 0 : i32}
    tt.return
  }
}
