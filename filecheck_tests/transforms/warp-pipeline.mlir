// RUN: amdgl-opt %s -p tritonamdgpu-warp-pipeline --split-input-file --verify-diagnostics | filecheck %s --check-prefix=STAGES
// RUN: amdgl-opt %s -p tritonamdgpu-warp-pipeline,convert-warp-pipeline --split-input-file --verify-diagnostics | filecheck %s

#rows = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [8], order = [0]}>
#line = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!values = tensor<256xf32, #rows>
!tile = !ttg.memdesc<256xf32, #line, #ttg.shared_memory, mutable>

module attributes {"ttg.num-warps" = 8 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {

// STAGES-LABEL: @loop
// STAGES: %[[READ:.*]] = scf.execute_region
// STAGES-NEXT: ttg.local_load
// STAGES-NEXT: scf.yield
// STAGES-NEXT: triton.warp_pipeline.priority = 1 : i32, triton.warp_pipeline.stage = "read"
// STAGES-NEXT: amdg.async_tdm_wait
// STAGES-NEXT: scf.execute_region
// STAGES-NEXT: arith.addf %{{.*}}, %[[READ]]
// STAGES: triton.warp_pipeline.pipelined_for

// The later four waves start a barrier behind, and the earlier four wait for them at the end.
// CHECK-LABEL: @loop
// CHECK: arith.constant 128 : i32
// CHECK-NEXT: %[[EARLY:.*]] = arith.cmpi ult
// CHECK-NEXT: %[[LATE:.*]] = arith.cmpi uge
// CHECK-NEXT: amdg.cond_barrier %[[LATE]]
// CHECK-NEXT: rocdl.s.setprio 1
// CHECK-NEXT: scf.for
// CHECK-NEXT: ttg.local_load
// CHECK: amdg.async_tdm_wait
// CHECK-NEXT: rocdl.s.setprio 0
// CHECK-NEXT: rocdl.sched.barrier none
// CHECK-NEXT: ttg.barrier local
// CHECK: arith.addf
// CHECK-NEXT: rocdl.s.setprio 1
// CHECK-NEXT: rocdl.sched.barrier none
// CHECK-NEXT: rocdl.s.barrier
// CHECK: scf.yield
// CHECK: amdg.cond_barrier %[[EARLY]]
tt.func @loop(%tile: !tile, %zero: !values, %n: i32) {
  %total = scf.for %i = %n to %n step %n iter_args(%sum = %zero) -> (!values) : i32 {
    %x = ttg.local_load %tile : !tile -> !values
    rocdl.sched.barrier none {triton.warp_pipeline.border = "read", triton.warp_pipeline.priority = 1 : i32}
    %0 = amdg.async_tdm_wait {num = 0 : i32}
    %next = arith.addf %sum, %x : !values
    rocdl.sched.barrier none {triton.warp_pipeline.border = "add"}
    scf.yield %next : !values
  }
  tt.return
}

// CHECK-LABEL: @unrolled
// CHECK: amdg.cond_barrier
// CHECK-NEXT: ttg.local_load
// CHECK: ttg.barrier local
// CHECK: arith.addf
// CHECK-NEXT: amdg.cond_barrier
tt.func @unrolled(%tile: !tile) {
  %x = ttg.local_load %tile : !tile -> !values
  rocdl.sched.barrier none {triton.warp_pipeline.border = "read"}
  %y = arith.addf %x, %x : !values
  rocdl.sched.barrier none {triton.warp_pipeline.border = "add"}
  tt.return
}
}

// -----

tt.func @wait_inside_a_stage(%p: !tt.ptr<i32>, %n: i32) {
  scf.for %i = %n to %n step %n : i32 {
    tt.store %p, %i : !tt.ptr<i32>
    // expected-error @+1 {{cannot stand inside a stage}}
    %0 = amdg.async_tdm_wait {num = 0 : i32}
    rocdl.sched.barrier none {triton.warp_pipeline.border = "store"}
  }
  tt.return
}
