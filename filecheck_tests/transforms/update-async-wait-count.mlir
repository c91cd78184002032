// RUN: amdgl-opt %s --split-input-file -p tritonamdgpu-update-async-wait-count | filecheck %s

// Each copy is two instructions.
#b = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!pointers = tensor<1024x!tt.ptr<f32>, #b>
!tile = !ttg.memdesc<1024xf32, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: @groups
  tt.func @groups(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile) {
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    ttg.async_commit_group
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile loc("kernel.py":7:3)
    ttg.async_commit_group
    // CHECK: amdg.async_wait {num_inst = 2 : i32, ttg.in_flight = ["kernel.py:7:3"], ttg.num_commit_groups = 1 : i32}
    ttg.async_wait {num = 1 : i32}
    tt.return
  }

  // A token is awaited in its own direction, whatever the number says. Pitfall 7a.
  // CHECK-LABEL: @tokens
  tt.func @tokens(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile) {
    %stored = amdg.async_copy_local_to_global %tile, %p : !tile -> !pointers
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    %loads = ttg.async_commit_group
    %loaded = ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    amdg.async_copy_local_to_global %tile, %p : !tile -> !pointers
    amdg.async_copy_local_to_global %tile, %p : !tile -> !pointers
    // CHECK: amdg.async_wait %{{.*}} {num_inst = 4 :
    ttg.async_wait %stored {num = 0 : i32}
    // CHECK: amdg.async_wait %{{.*}} {num_inst = 0 :
    ttg.async_wait %loaded {num = 9 : i32}
    // CHECK: amdg.async_wait %{{.*}} {num_inst = 2 :
    ttg.async_wait %loads {num = 0 : i32}
    tt.return
  }

  // Tokens are followed round loops, out of them, and through selects. Pitfall 4.
  // CHECK-LABEL: @carried
  tt.func @carried(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile, %n: i32, %flag: i1) {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %first = ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    %second = ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    %last:2 = scf.for %i = %zero to %n step %one iter_args(%older = %first, %newer = %second)
        -> (!ttg.async.token, !ttg.async.token) : i32 {
      %next = ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
      // CHECK: amdg.async_wait %{{.*}} {num_inst = 4 :
      ttg.async_wait %older {num = 0 : i32}
      scf.yield %newer, %next : !ttg.async.token, !ttg.async.token
    }
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    // CHECK: amdg.async_wait %{{.*}} {num_inst = 4 :
    ttg.async_wait %last#0 {num = 0 : i32}
    %either = arith.select %flag, %last#0, %last#1 : !ttg.async.token
    // CHECK: amdg.async_wait %{{.*}} {num_inst = 2 :
    ttg.async_wait %either {num = 0 : i32}
    tt.return
  }

  // CHECK-LABEL: @blocks
  tt.func @blocks(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile, %flag: i1) {
    %first = ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    cf.cond_br %flag, ^more, ^done(%first : !ttg.async.token)
  ^more:
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    cf.br ^done(%first : !ttg.async.token)
  ^done(%token: !ttg.async.token):
    // CHECK: amdg.async_wait %{{.*}} {num_inst = 2 :
    ttg.async_wait %token {num = 0 : i32}
    tt.return
  }

  // TDM has a counter of its own. Pitfall 7.
  // CHECK-LABEL: @two_counters
  tt.func @two_counters(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile,
                        %descriptor: !tt.tensordesc<1024xf32, #s>) {
    amdg.async_tdm_copy_global_to_local %descriptor into %tile : !tt.tensordesc<1024xf32, #s> -> !tile
    ttg.async_commit_group
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    ttg.async_commit_group
    amdg.async_tdm_copy_global_to_local %descriptor into %tile : !tt.tensordesc<1024xf32, #s> -> !tile
    // CHECK: amdg.async_wait {num_inst = 2 :
    ttg.async_wait {num = 1 : i32}
    // CHECK: amdg.async_tdm_intrinsic_wait {count = 1 :
    amdg.async_tdm_wait {num = 1 : i32}
    tt.return
  }
}

// -----

// Both kinds of direct-to-LDS load count, under either prefix.
#b = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!pointers = tensor<2048x!tt.ptr<f32>, #b>
!tile = !ttg.memdesc<2048xf32, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
  // CHECK-LABEL: @direct_to_lds
  tt.func @direct_to_lds(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile,
                         %base: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
    %offsets = tt.make_range {start = 0 : i32, end = 2048 : i32} : tensor<2048xi32, #b>
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    ttg.async_commit_group
    amdg.buffer_load_to_local %base[%offsets] into %tile : !tt.ptr<f32>[tensor<2048xi32, #b>] -> !tile
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    ttg.async_commit_group
    amdgpu.buffer_load_to_local %base[%offsets] into %tile : !tt.ptr<f32>[tensor<2048xi32, #b>] -> !tile
    ttg.async_commit_group
    // CHECK: amdg.async_wait {num_inst = 6 :
    ttg.async_wait {num = 2 : i32}
    // CHECK: amdg.async_wait {num_inst = 2 :
    ttg.async_wait {num = 1 : i32}
    tt.return
  }
}
