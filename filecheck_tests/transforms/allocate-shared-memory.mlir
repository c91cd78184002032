// RUN: amdgl-opt %s -p allocate-shared-memory --split-input-file --verify-diagnostics | filecheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>
!tile = !ttg.memdesc<32x32xf32, #plain, #smem, mutable>

// Buffers that are never alive together share memory.
// CHECK: ttg.shared = 4096 : i32
// CHECK-NEXT: @one_after_another
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @one_after_another(%x: !rows) {
  %a = ttg.local_alloc %x : (!rows) -> !tile
  %0 = ttg.local_load %a : !tile -> !columns
  %b = ttg.local_alloc %x : (!rows) -> !tile
  %1 = ttg.local_load %b : !tile -> !columns
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!pointers = tensor<32x32x!tt.ptr<f32>, #rows>
!tile = !ttg.memdesc<32x32xf32, #plain, #smem, mutable>

// A buffer lives until the wait that retires its last copy, whatever local_dealloc says. Pitfall 7b.
// CHECK: ttg.shared = 8192 : i32
// CHECK-NEXT: @until_the_wait
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @until_the_wait(%x: !rows, %p: !pointers) {
  %a = ttg.local_alloc %x : (!rows) -> !tile
  %0 = amdg.async_copy_local_to_global %a, %p : !tile -> !pointers
  %1 = ttg.async_commit_group
  ttg.local_dealloc %a : !tile
  %2 = ttg.async_wait {num = 1 : i32}
  %b = ttg.local_alloc %x : (!rows) -> !tile
  %3 = ttg.async_wait {num = 0 : i32}
  %c = ttg.local_alloc %x : (!rows) -> !tile
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!tile = !ttg.memdesc<32x32xf32, #plain, #smem, mutable>
!desc = !tt.tensordesc<32x32xf32, #plain>

// A wait for async copies does not retire a TDM store. Pitfall 7b.
// CHECK: ttg.shared = 8192 : i32
// CHECK-NEXT: @tdm_store
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @tdm_store(%x: !rows, %desc: !desc) {
  %a = ttg.local_alloc %x : (!rows) -> !tile
  %0 = amdg.async_tdm_copy_local_to_global %desc from %a : !tile -> !desc
  %1 = ttg.async_wait {num = 0 : i32}
  %b = ttg.local_alloc %x : (!rows) -> !tile
  %2 = amdg.async_tdm_wait {num = 0 : i32}
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>
!tile = !ttg.memdesc<32x32xf32, #plain, #smem, mutable>

// The next iteration reads %a again.
// CHECK: ttg.shared = 8192 : i32
// CHECK-NEXT: @round_a_loop
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @round_a_loop(%x: !rows, %n: i32) {
  %a = ttg.local_alloc %x : (!rows) -> !tile
  scf.for %i = %n to %n step %n : i32 {
    %0 = ttg.local_load %a : !tile -> !columns
    %b = ttg.local_alloc %x : (!rows) -> !tile
  }
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>
!tile = !ttg.memdesc<32x32xf32, #plain, #smem, mutable>

// CHECK: ttg.shared = 8192 : i32
// CHECK-NEXT: @round_a_branch
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @round_a_branch(%x: !rows, %again: i1) {
  %a = ttg.local_alloc %x : (!rows) -> !tile
  cf.br ^top
^top:
  %0 = ttg.local_load %a : !tile -> !columns
  %b = ttg.local_alloc %x : (!rows) -> !tile
  cf.cond_br %again, ^top, ^end
^end:
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>
!tile = !ttg.memdesc<32x32xf32, #plain, #smem, mutable>

// CHECK: ttg.shared = 8192 : i32
// CHECK-NEXT: @through_a_select
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @through_a_select(%x: !rows, %which: i1) {
  %a = ttg.local_alloc %x : (!rows) -> !tile
  %b = ttg.local_alloc %x : (!rows) -> !tile
  %either = arith.select %which, %a, %b : !tile
  %0 = ttg.local_load %either : !tile -> !columns
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>
!tile = !ttg.memdesc<32x32xf32, #plain, #smem, mutable>

// A callee's buffers have one address, which is free at each of its calls.
// CHECK: ttg.shared = 8192 : i32
// CHECK-NEXT: @caller
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @caller(%x: !rows) {
  tt.call @callee(%x) : (!rows) -> ()
  %a = ttg.local_alloc %x : (!rows) -> !tile
  tt.call @callee(%x) : (!rows) -> ()
  %0 = ttg.local_load %a : !tile -> !columns
  tt.return
}
tt.func private @callee(%x: !rows) {
  %b = ttg.local_alloc %x : (!rows) -> !tile
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#line = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>
!pointers = tensor<32x32x!tt.ptr<f32>, #rows>
!tile = !ttg.memdesc<32x32xf32, #plain, #smem, mutable>

// Partitions run side by side, but each reuses its own memory. One word holds the captures.
// CHECK: ttg.shared = 8196 : i32
// CHECK: default
// CHECK-NEXT: arith.constant
// CHECK-NEXT: allocation.offset = 0 : i32
// CHECK: partition0
// CHECK-COUNT-2: allocation.offset = 4096 : i32
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @partitions() {
  ttg.warp_specialize()
  default {
    %x = arith.constant dense<0.0> : !rows
    %a = ttg.local_alloc %x : (!rows) -> !tile
    ttg.warp_yield
  }
  partition0() num_warps(4) {
    %x = arith.constant dense<0.0> : !rows
    %b = ttg.local_alloc %x : (!rows) -> !tile
    %c = ttg.local_alloc %x : (!rows) -> !tile
    ttg.warp_return
  } : () -> ()
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#halves = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #plain}>

// CHECK: allocation.offset = [0 : i32, 65536 : i32]
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @partitioned_layout(%x: tensor<32x32xf32, #rows>) {
  %a = ttg.local_alloc %x : (tensor<32x32xf32, #rows>) -> !ttg.memdesc<32x32xf32, #halves, #ttg.shared_memory>
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @too_large(%x: tensor<512x256xf32, #rows>) {
  // expected-error @+1 {{needs 524288 bytes of LDS, but gfx1250 has 327680}}
  %a = ttg.local_alloc %x : (tensor<512x256xf32, #rows>) -> !ttg.memdesc<512x256xf32, #plain, #ttg.shared_memory>
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#line = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>
!pointers = tensor<32x32x!tt.ptr<f32>, #rows>
!tile = !ttg.memdesc<32x32xf32, #plain, #smem, mutable>

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @two_generations(%x: !rows, %n: i32) {
  %first = ttg.local_alloc %x : (!rows) -> !tile
  %last = scf.for %i = %n to %n step %n iter_args(%old = %first) -> (!tile) : i32 {
    %new = ttg.local_alloc %x : (!rows) -> !tile
    // expected-error @+1 {{uses the previous iteration's buffer}}
    %0 = ttg.local_load %old : !tile -> !columns
    scf.yield %new : !tile
  }
  tt.return
}
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#line = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!row = tensor<128xf32, #rows>
!tile = !ttg.memdesc<128xf32, #line, #ttg.shared_memory, mutable>

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @two_generations_in_while(%x: !row, %again: i1) {
  %first = ttg.local_alloc %x : (!row) -> !tile
  %last = scf.while (%tested = %first) : (!tile) -> !tile {
    scf.condition(%again) %tested : !tile
  } do {
  ^bb0(%old: !tile):
    %new = ttg.local_alloc %x : (!row) -> !tile
    // expected-error @+1 {{uses the previous iteration's buffer}}
    %0 = ttg.local_load %old : !tile -> !row
    scf.yield %new : !tile
  }
  tt.return
}
}
