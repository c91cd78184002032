// RUN: amdgl-opt %s | filecheck %s
// RUN: amdgl-opt %s --print-op-generic | amdgl-opt | filecheck %s
// RUN: amdgl-opt %s --print-debuginfo | amdgl-opt | filecheck %s

// Each ttg op prints as it is written, also after a trip through the generic form.

// CHECK-DAG: #blocked = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#blocked = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-DAG: #shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
// CHECK-DAG: #shared1 = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#shared1 = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
// CHECK-DAG: #shared2 = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#shared2 = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
// CHECK-DAG: #smem = #ttg.shared_memory
#smem = #ttg.shared_memory
module attributes {"ttg.num-warps" = 4 : i32} {
  // CHECK: tt.func public @lds(%p: tensor<32x32x!tt.ptr<f16>, #blocked>, %m: tensor<32x32xi1, #blocked>, %x: tensor<32x32xf16, #blocked>, %picks: tensor<32x32xi32, #blocked>, %i: i32) {
  tt.func public @lds(%p: tensor<32x32x!tt.ptr<f16>, #blocked>, %m: tensor<32x32xi1, #blocked>, %x: tensor<32x32xf16, #blocked>, %picks: tensor<32x32xi32, #blocked>, %i: i32) {
    // CHECK: %ring = ttg.local_alloc : () -> !ttg.memdesc<2x32x32xf16, #shared, #smem, mutable>
    %ring = ttg.local_alloc : () -> !ttg.memdesc<2x32x32xf16, #shared, #smem, mutable>
    // CHECK: %tile = ttg.memdesc_index %ring[%i] : !ttg.memdesc<2x32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
    %tile = ttg.memdesc_index %ring[%i] : !ttg.memdesc<2x32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
    // CHECK: %half = ttg.memdesc_subslice %tile[16, 0] : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<16x32xf16, #shared, #smem, mutable, 32x32>
    %half = ttg.memdesc_subslice %tile[16, 0] : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<16x32xf16, #shared, #smem, mutable, 32x32>
    // CHECK: %flipped = ttg.memdesc_trans %tile {order = array<i32: 1, 0>} : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<32x32xf16, #shared1, #smem, mutable>
    %flipped = ttg.memdesc_trans %tile {order = array<i32: 1, 0>} : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<32x32xf16, #shared1, #smem, mutable>
    // CHECK: %flat = ttg.memdesc_reshape %tile : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<1024xf16, #shared2, #smem, mutable>
    %flat = ttg.memdesc_reshape %tile : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<1024xf16, #shared2, #smem, mutable>
    // CHECK: %words = ttg.memdesc_reinterpret %tile : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<512xi32, #shared2, #smem, mutable>
    %words = ttg.memdesc_reinterpret %tile : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !ttg.memdesc<512xi32, #shared2, #smem, mutable>
    // CHECK: %copy = ttg.async_copy_global_to_local %p, %tile mask %m other %x {contiguity = 8 : i32} : tensor<32x32x!tt.ptr<f16>, #blocked> -> <32x32xf16, #shared, #smem, mutable>
    %copy = ttg.async_copy_global_to_local %p, %tile mask %m other %x {contiguity = 8 : i32} : tensor<32x32x!tt.ptr<f16>, #blocked> -> <32x32xf16, #shared, #smem, mutable>
    // CHECK: %group = ttg.async_commit_group tokens %copy
    %group = ttg.async_commit_group tokens %copy
    // CHECK: %done = ttg.async_wait %group {num = 0 : i32}
    %done = ttg.async_wait %group {num = 0 : i32}
    // CHECK: %y = ttg.local_load %tile token %done : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> tensor<32x32xf16, #blocked>
    %y = ttg.local_load %tile token %done : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> tensor<32x32xf16, #blocked>
    // CHECK: ttg.barrier local|global_write
    ttg.barrier local|global_write
    // CHECK: ttg.local_store %y, %tile : tensor<32x32xf16, #blocked> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
    ttg.local_store %y, %tile : tensor<32x32xf16, #blocked> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
    // CHECK: ttg.barrier all
    ttg.barrier all
    // CHECK: %z = ttg.local_gather %tile[%picks] {axis = 1 : i32} : !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, tensor<32x32xi32, #blocked> -> tensor<32x32xf16, #blocked>
    %z = ttg.local_gather %tile[%picks] {axis = 1 : i32} : !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, tensor<32x32xi32, #blocked> -> tensor<32x32xf16, #blocked>
    // CHECK: ttg.local_scatter %tile[%picks], %z {axis = 0 : i32} : !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, tensor<32x32xi32, #blocked>, tensor<32x32xf16, #blocked>
    ttg.local_scatter %tile[%picks], %z {axis = 0 : i32} : !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, tensor<32x32xi32, #blocked>, tensor<32x32xf16, #blocked>
    // CHECK: %old = ttg.local_atomic_scatter_rmw fadd, %tile[%picks], %z {axis = 0 : i32} : (!ttg.memdesc<32x32xf16, #shared, #smem, mutable>, tensor<32x32xf16, #blocked>, tensor<32x32xi32, #blocked>) -> tensor<32x32xf16, #blocked>
    %old = ttg.local_atomic_scatter_rmw fadd, %tile[%picks], %z {axis = 0 : i32} : (!ttg.memdesc<32x32xf16, #shared, #smem, mutable>, tensor<32x32xf16, #blocked>, tensor<32x32xi32, #blocked>) -> tensor<32x32xf16, #blocked>
    // CHECK: %fixed = ttg.local_alloc %x {alignment = 64 : i32} : (tensor<32x32xf16, #blocked>) -> !ttg.memdesc<32x32xf16, #shared, #smem>
    %fixed = ttg.local_alloc %x {alignment = 64 : i32} : (tensor<32x32xf16, #blocked>) -> !ttg.memdesc<32x32xf16, #shared, #smem>
    // CHECK: %same = ttg.convert_layout %x : tensor<32x32xf16, #blocked> -> tensor<32x32xf16, #blocked>
    %same = ttg.convert_layout %x : tensor<32x32xf16, #blocked> -> tensor<32x32xf16, #blocked>
    // CHECK: ttg.local_dealloc %ring : !ttg.memdesc<2x32x32xf16, #shared, #smem, mutable>
    ttg.local_dealloc %ring : !ttg.memdesc<2x32x32xf16, #shared, #smem, mutable>
    // CHECK: tt.return
    tt.return
  }

  // CHECK: tt.func public @warps(%n: i32) {
  tt.func public @warps(%n: i32) {
    // CHECK: %warp = ttg.warp_id
    %warp = ttg.warp_id
    // CHECK: %scratch = ttg.global_scratch_alloc {alignment = 16 : i32, nbytes = 64 : i32} : !tt.ptr<i8>
    %scratch = ttg.global_scratch_alloc {alignment = 16 : i32, nbytes = 64 : i32} : !tt.ptr<i8>
    // CHECK: %lane = ttg.inline_asm "v_mov_b32 $0, $1" {constraints = "=v,v", pure = true} %n : (i32) -> i32
    %lane = ttg.inline_asm "v_mov_b32 $0, $1" {constraints = "=v,v", pure = true} %n : (i32) -> i32
    // CHECK: %result = ttg.warp_specialize(%n) attributes {requestedRegisters = array<i32: 64>}
    %result = ttg.warp_specialize(%n) attributes {requestedRegisters = array<i32: 64>}
    // CHECK: default {
    default {
      // CHECK: ttg.warp_yield %n : i32
      ttg.warp_yield %n : i32
    }
    // CHECK: partition0(%captured: i32) num_warps(2) {
    partition0(%captured: i32) num_warps(2) {
      // CHECK: ttg.warp_return
      ttg.warp_return
    } : (i32) -> i32
    // CHECK: tt.return
    tt.return
  }
}
