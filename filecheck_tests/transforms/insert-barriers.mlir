// RUN: amdgl-opt %s -p allocate-shared-memory,insert-barriers --split-input-file | filecheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#bands = #ttg.blocked<{sizePerThread = [2, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#line = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!columns = tensor<32x32xf32, #columns>
!pointers = tensor<32x32x!tt.ptr<f32>, #rows>
!tile = !ttg.memdesc<32x32xf32, #plain, #smem, mutable>
!ring = !ttg.memdesc<2x32x32xf32, #plain, #smem, mutable>
!cell = !ttg.memdesc<1xi64, #line, #smem, mutable>
!half = !ttg.memdesc<32x16xf32, #plain, #smem, mutable, 32x32>
!narrow = tensor<32x16xf32, #columns>

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {

// A wait covers one wave, so another wave's read needs a barrier after it. Pitfall 8.
// CHECK-LABEL: @wait_then_read
// CHECK-NOT: ttg.barrier
// CHECK: ttg.async_wait
// CHECK-NEXT: ttg.barrier local {amdgl.reason = "the write by ttg.async_copy_global_to_local at {{.*}} comes before the read by ttg.local_load at {{.*}}"}
// CHECK-NEXT: = ttg.local_load
tt.func @wait_then_read(%p: !pointers) {
  %a = ttg.local_alloc : () -> !tile
  %0 = ttg.async_copy_global_to_local %p, %a : !pointers -> !tile
  %1 = ttg.async_commit_group
  %2 = ttg.async_wait {num = 0 : i32}
  %3 = ttg.local_load %a : !tile -> !columns
  tt.return
}

// Each wave reads what it copied itself.
// CHECK-LABEL: @same_waves
// CHECK-NOT: ttg.barrier
// CHECK: tt.return
tt.func @same_waves(%p: !pointers) {
  %a = ttg.local_alloc : () -> !tile
  %0 = ttg.async_copy_global_to_local %p, %a : !pointers -> !tile
  %1 = ttg.async_commit_group
  %2 = ttg.async_wait {num = 0 : i32}
  %3 = ttg.local_load %a : !tile -> !rows
  tt.return
}

// The wave must still finish its own reads before a copy overwrites the bytes. Pitfall 10.
// CHECK-LABEL: @same_waves_refill
// CHECK: = ttg.local_load
// CHECK-NEXT: ttg.barrier local {{.*}}amdgl.wave_only
tt.func @same_waves_refill(%p: !pointers) {
  %a = ttg.local_alloc : () -> !tile
  %0 = ttg.local_load %a : !tile -> !rows
  %1 = ttg.async_copy_global_to_local %p, %a : !pointers -> !tile
  tt.return
}

// A wait on either of two tokens may retire either copy.
// CHECK-LABEL: @selected_token
// CHECK: ttg.async_wait
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: ttg.local_load
tt.func @selected_token(%p: !pointers, %which: i1) {
  %a = ttg.local_alloc : () -> !tile
  %b = ttg.local_alloc : () -> !tile
  %0 = ttg.async_copy_global_to_local %p, %a : !pointers -> !tile
  %first = ttg.async_commit_group tokens %0
  %1 = ttg.async_copy_global_to_local %p, %b : !pointers -> !tile
  %second = ttg.async_commit_group tokens %1
  %either = arith.select %which, %first, %second : !ttg.async.token
  %2 = ttg.async_wait %either {num = 0 : i32}
  %3 = ttg.local_load %a : !tile -> !columns
  tt.return
}

// An empty group follows the copies before it, so its token stands for them.
// CHECK-LABEL: @token_of_empty_group
// CHECK: ttg.async_wait
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: ttg.local_load
tt.func @token_of_empty_group(%p: !pointers) {
  %a = ttg.local_alloc : () -> !tile
  %0 = ttg.async_copy_global_to_local %p, %a : !pointers -> !tile
  %full = ttg.async_commit_group tokens %0
  %empty = ttg.async_commit_group
  %1 = ttg.async_wait %empty {num = 0 : i32}
  %2 = ttg.local_load %a : !tile -> !columns
  tt.return
}

// No barrier can order a copy that is in flight, and no wait is added.
// CHECK-LABEL: @missing_wait
// CHECK-NOT: {{ttg.barrier|async_wait}}
// CHECK: tt.return
tt.func @missing_wait(%p: !pointers) {
  %a = ttg.local_alloc : () -> !tile
  %0 = ttg.async_copy_global_to_local %p, %a : !pointers -> !tile
  %1 = ttg.local_load %a : !tile -> !columns
  tt.return
}

// The refill follows the previous iteration's read, token or not. Pitfall 9.
// CHECK-LABEL: @refill
// CHECK: scf.for
// CHECK-NEXT: ttg.barrier local {amdgl.reason = "the read by ttg.local_load
// CHECK-NEXT: ttg.async_copy_global_to_local
// CHECK: ttg.async_wait
// CHECK-NEXT: ttg.barrier local
tt.func @refill(%p: !pointers, %n: i32) {
  %a = ttg.local_alloc : () -> !tile
  scf.for %i = %n to %n step %n : i32 {
    %0 = ttg.async_copy_global_to_local %p, %a : !pointers -> !tile
    %1 = ttg.async_commit_group tokens %0
    %2 = ttg.async_wait %1 {num = 0 : i32}
    %3 = ttg.local_load %a token %2 {ttg.amdg.syncedViaAsyncWait = true} : !tile -> !columns
  }
  tt.return
}

// The bare instruction does not finish LDS writes; an author's full barrier does. Pitfall 10.
// CHECK-LABEL: @written_barriers
// CHECK: rocdl.s.barrier
// CHECK-NEXT: amdgl.reason
// CHECK-NOT: amdgl.reason
// CHECK: tt.return
tt.func @written_barriers(%x: !rows) {
  %a = ttg.local_alloc %x : (!rows) -> !tile
  rocdl.s.barrier
  %0 = ttg.local_load %a : !tile -> !columns
  ttg.barrier local
  ttg.local_store %x, %a : !rows -> !tile
  tt.return
}

// `other` is written by LDS stores, which neither the wait nor the bare instruction finishes. Pitfall 10.
// CHECK-LABEL: @filled
// CHECK: rocdl.s.barrier
// CHECK-NEXT: ttg.barrier local
tt.func @filled(%p: !pointers, %live: tensor<32x32xi1, #rows>, %x: !rows) {
  %a = ttg.local_alloc : () -> !tile
  %0 = ttg.async_copy_global_to_local %p, %a mask %live other %x : !pointers -> !tile
  %1 = ttg.async_commit_group
  %2 = ttg.async_wait {num = 0 : i32}
  rocdl.s.barrier
  %3 = ttg.local_load %a : !tile -> !columns
  tt.return
}

// The two halves interleave in memory but share no byte. Pitfall 11.
// CHECK-LABEL: @slices
// CHECK: ttg.local_store %
// CHECK-NEXT: = ttg.local_load
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: = ttg.local_load
tt.func @slices(%x: !narrow) {
  %a = ttg.local_alloc : () -> !tile
  %left = ttg.memdesc_subslice %a[0, 0] : !tile -> !half
  %right = ttg.memdesc_subslice %a[0, 16] : !tile -> !half
  ttg.local_store %x, %left : !narrow -> !half
  %0 = ttg.local_load %right : !half -> !narrow
  %1 = ttg.local_load %a : !tile -> !rows
  tt.return
}

// Two allocations that share memory conflict like one, in a callee too. Pitfall 11.
// CHECK-LABEL: @reuse
// CHECK: = ttg.local_load
// CHECK-NEXT: ttg.barrier local {amdgl.reason = "the read by ttg.local_load {{.*}} the write by ttg.local_alloc
// CHECK-NEXT: tt.call
// CHECK-LABEL: private @callee
// CHECK-NEXT: ttg.local_alloc
tt.func @reuse(%x: !rows) {
  %a = ttg.local_alloc %x : (!rows) -> !tile
  %0 = ttg.local_load %a : !tile -> !columns
  tt.call @callee(%x) : (!rows) -> ()
  tt.return
}
tt.func private @callee(%x: !rows) {
  %b = ttg.local_alloc %x : (!rows) -> !tile
  tt.return
}

// A conversion's own barrier covers the write before it, but not the reads that it ends with. Pitfall 11.
// CHECK-LABEL: @scratch
// CHECK: ttg.convert_layout
// CHECK-NEXT: = ttg.local_load
// CHECK-NEXT: ttg.barrier local {amdgl.reason = "the {{.*}}read by
// CHECK-NEXT: ttg.convert_layout
tt.func @scratch(%x: !rows) {
  %a = ttg.local_alloc %x : (!rows) -> !tile
  %0 = ttg.convert_layout %x : !rows -> !columns
  %1 = ttg.local_load %a : !tile -> !columns
  %2 = ttg.convert_layout %x : !rows -> !columns
  tt.return
}

// The reads that a callee's conversion ends with come before the next use of its scratch. Pitfall 11.
// CHECK-LABEL: @after_scratch
// CHECK: tt.call
// CHECK-NEXT: ttg.barrier local {amdgl.reason = "the scratch read by ttg.convert_layout
// CHECK-NEXT: ttg.local_alloc
tt.func @after_scratch(%x: !rows) {
  tt.call @converts(%x) : (!rows) -> ()
  %a = ttg.local_alloc %x : (!rows) -> !tile
  tt.return
}
tt.func private @converts(%x: !rows) {
  %0 = ttg.convert_layout %x : !rows -> !columns
  tt.return
}

// Stages i and i + 1 differ, so one barrier an iteration is enough.
// CHECK-LABEL: @ring
// CHECK: scf.for
// CHECK-COUNT-1: ttg.barrier
// CHECK-NEXT: ttg.local_store %
// CHECK-NEXT: = ttg.local_load
tt.func @ring(%x: !rows, %n: i32) {
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %ring = ttg.local_alloc : () -> !ring
  scf.for %i = %one to %n step %one : i32 {
    %next = arith.addi %i, %one : i32
    %write = arith.remsi %next, %two : i32
    %read = arith.remsi %i, %two : i32
    %to = ttg.memdesc_index %ring[%write] : !ring -> !tile
    %from = ttg.memdesc_index %ring[%read] : !ring -> !tile
    ttg.local_store %x, %to : !rows -> !tile
    %0 = ttg.local_load %from : !tile -> !columns
  }
  tt.return
}

// The same ring as a pipeliner writes it, with a wrapping counter and the stage handed on.
// CHECK-LABEL: @carried_ring
// CHECK: scf.for
// CHECK: ttg.barrier
// CHECK-NEXT: ttg.local_store %
// CHECK-NEXT: = ttg.local_load
tt.func @carried_ring(%x: !rows, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %ring = ttg.local_alloc : () -> !ring
  %first = ttg.memdesc_index %ring[%zero] : !ring -> !tile
  %last:2 = scf.for %i = %zero to %n step %one iter_args(%stage = %zero, %from = %first) -> (i32, !tile) : i32 {
    %next = arith.addi %stage, %one : i32
    %fits = arith.cmpi slt, %next, %two : i32
    %write = arith.select %fits, %next, %zero : i32
    %to = ttg.memdesc_index %ring[%write] : !ring -> !tile
    ttg.local_store %x, %to : !rows -> !tile
    %0 = ttg.local_load %from : !tile -> !columns
    scf.yield %write, %to : i32, !tile
  }
  tt.return
}

// CHECK-LABEL: @unrelated_stages
// CHECK: ttg.local_store %
// CHECK-NEXT: ttg.barrier local
tt.func @unrelated_stages(%x: !rows, %i: i32, %j: i32) {
  %ring = ttg.local_alloc : () -> !ring
  %to = ttg.memdesc_index %ring[%i] : !ring -> !tile
  %from = ttg.memdesc_index %ring[%j] : !ring -> !tile
  ttg.local_store %x, %to : !rows -> !tile
  %0 = ttg.local_load %from : !tile -> !columns
  tt.return
}

// One thread initialises an mbarrier, then all pass a barrier, once. The mbarriers order the rest. Pitfall 12.
// CHECK-LABEL: @mbarriers
// CHECK-COUNT-2: amdg.init_barrier
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: scf.for
// CHECK-NOT: ttg.barrier
// CHECK: tt.return
tt.func @mbarriers(%p: !pointers, %n: i32) {
  %a = ttg.local_alloc : () -> !tile
  %full = ttg.local_alloc : () -> !cell
  %empty = ttg.local_alloc : () -> !cell
  amdg.init_barrier %full, 128 : !cell
  amdg.init_barrier %empty, 128 : !cell
  scf.for %i = %n to %n step %n : i32 {
    %0 = ttg.async_copy_global_to_local %p, %a : !pointers -> !tile
    amdg.async_copy_mbarrier_arrive %full : !cell
    amdg.wait_barrier %full, %i : !cell
    %1 = ttg.local_load %a : !tile -> !columns
    %2 = amdg.arrive_barrier %empty, 1 : !cell -> i32
    amdg.wait_barrier %empty, %2 : !cell
  }
  tt.return
}

// An arrival hands over only what came before it.
// CHECK-LABEL: @write_after_arrival
// CHECK: amdg.wait_barrier
// CHECK-NEXT: ttg.barrier local
tt.func @write_after_arrival(%x: !rows) {
  %full = ttg.local_alloc : () -> !cell
  amdg.init_barrier %full, 128 : !cell
  %0 = amdg.arrive_barrier %full, 1 : !cell -> i32
  %a = ttg.local_alloc %x : (!rows) -> !tile
  amdg.wait_barrier %full, %0 : !cell
  %1 = ttg.local_load %a : !tile -> !columns
  tt.return
}

// While half of the waves run a barrier behind, a hand-over takes two.
// CHECK-LABEL: @out_of_step
// CHECK: ttg.local_alloc
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: ttg.barrier local {amdgl.reason
// CHECK-NEXT: = ttg.local_load
tt.func @out_of_step(%x: !rows, %early: i1, %late: i1) {
  amdg.cond_barrier %late
  %a = ttg.local_alloc %x : (!rows) -> !tile
  ttg.barrier local
  %0 = ttg.local_load %a : !tile -> !columns
  amdg.cond_barrier %early
  tt.return
}

// A wait is repeated a stage earlier, since a second barrier would shift the stages.
// CHECK-LABEL: @out_of_step_copy
// CHECK: amdg.cond_barrier
// CHECK-NEXT: ttg.async_wait
// CHECK-NEXT: rocdl.s.barrier
// CHECK-NEXT: arith.addf
// CHECK-NEXT: ttg.async_wait
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: = ttg.local_load
tt.func @out_of_step_copy(%p: !pointers, %x: !rows, %early: i1, %late: i1) {
  %a = ttg.local_alloc : () -> !tile
  %0 = ttg.async_copy_global_to_local %p, %a : !pointers -> !tile
  %1 = ttg.async_commit_group
  amdg.cond_barrier %late
  rocdl.s.barrier
  %2 = arith.addf %x, %x : !rows
  %3 = ttg.async_wait {num = 0 : i32}
  %4 = ttg.local_load %a : !tile -> !columns
  amdg.cond_barrier %early
  tt.return
}

// A release fence finishes the read, so the bare barrier after it counts.
// CHECK-LABEL: @fence_before_bare_barrier
// CHECK: rocdl.s.barrier
// CHECK-NEXT: ttg.local_store
tt.func @fence_before_bare_barrier(%x: !rows) {
  %a = ttg.local_alloc : () -> !tile
  %0 = ttg.local_load %a : !tile -> !columns
  llvm.fence syncscope("workgroup") release {llvm.mmra = #llvm.mmra_tag<"amdgpu-synchronize-as":"local">}
  rocdl.s.barrier
  ttg.local_store %x, %a : !rows -> !tile
  tt.return
}

// Each wave's share of the TDM copy is the eight rows that it then reads.
// CHECK-LABEL: @tdm_same_waves
// CHECK-NOT: ttg.barrier
// CHECK: = ttg.local_load
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: = ttg.local_load
tt.func @tdm_same_waves(%desc: !tt.tensordesc<32x32xf32, #plain>) {
  %a = ttg.local_alloc : () -> !tile
  %0 = amdg.async_tdm_copy_global_to_local %desc into %a : !tt.tensordesc<32x32xf32, #plain> -> !tile
  %1 = amdg.async_tdm_wait {num = 0 : i32}
  %2 = ttg.local_load %a : !tile -> tensor<32x32xf32, #bands>
  %3 = ttg.local_load %a : !tile -> !rows
  tt.return
}
}

// -----

#pair = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0], CGALayout = [[1]]}>
#line = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0], CGALayout = [[1]]}>
!rows = tensor<1024xf32, #pair>
!pointers = tensor<1024x!tt.ptr<f32>, #pair>
!tile = !ttg.memdesc<1024xf32, #line, #ttg.shared_memory, mutable>

module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {

// One wave signals the cluster, for copies that every wave has awaited.
// CHECK-LABEL: @cluster
// CHECK: ttg.async_wait
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: amdg.cluster_barrier_arrive
tt.func @cluster(%x: !rows, %p: !pointers) {
  %a = ttg.local_alloc %x : (!rows) -> !tile
  %0 = amdg.async_copy_local_to_global %a, %p : !tile -> !pointers
  %1 = ttg.async_commit_group
  %2 = ttg.async_wait {num = 0 : i32}
  amdg.cluster_barrier_arrive
  amdg.cluster_barrier_wait
  tt.return
}
}
