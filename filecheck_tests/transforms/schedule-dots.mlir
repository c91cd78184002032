// RUN: amdgl-opt %s -p 'amdgl-schedule-dots{dot_schedule=prefetch}' --verify-diagnostics | filecheck %s --check-prefix=PREFETCH
// RUN: amdgl-opt %s -p amdgl-schedule-dots --verify-diagnostics | filecheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 8], warpsPerCTA = [8, 1], order = [1, 0]}>
#mma = #ttg.amd_mfma<{version = 3, warpsPerCTA = [4, 2], instrShape = [32, 32, 8], isTransposed = true}>
#swizzled = #ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>
!tile = !ttg.memdesc<256x64xf16, #swizzled, #ttg.shared_memory, mutable>
!pointers = tensor<256x64x!tt.ptr<f16>, #rows>
!a = tensor<256x64xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>>
!b = tensor<64x256xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>>
!sum = tensor<256x256xf32, #mma>

module attributes {"ttg.num-warps" = 8 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {

// The stores get the last step to themselves.
// CHECK-LABEL: @through_registers
// CHECK: ttg.memdesc_subslice
// CHECK: ttg.local_load
// CHECK: tt.load
// CHECK: border = "move"
// CHECK: tt.dot
// CHECK: border = "multiply"
// CHECK: ttg.local_store
// CHECK-NOT: ttg.local_load
// CHECK: border = "move"
// CHECK: tt.dot

// A trip starts with the last piece of the trip before, and the very last one follows the loop.
// PREFETCH-LABEL: @through_registers
// PREFETCH: scf.for
// PREFETCH: ttg.local_load
// PREFETCH: tt.dot %arg
// PREFETCH-NEXT: rocdl.sched.barrier
// PREFETCH: scf.yield
// PREFETCH: tt.dot
tt.func @through_registers(%pointers: !pointers, %b: !b, %trips: i32) -> !sum {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %zeros = arith.constant dense<0.0> : !sum
  %tile = ttg.local_alloc : () -> !tile
  // expected-remark @below {{this loop's dot_schedule is}}
  %total = scf.for %trip = %c0 to %trips step %c1 iter_args(%sum = %zeros) -> !sum : i32 {
    %next = tt.load %pointers : !pointers
    %a = ttg.local_load %tile : !tile -> !a
    %more = tt.dot %a, %b, %sum : !a * !b -> !sum
    ttg.local_store %next, %tile : tensor<256x64xf16, #rows> -> !tile
    scf.yield %more : !sum
  }
  tt.return %total : !sum
}

// CHECK-LABEL: @with_a_hint
// CHECK-NOT: ttg.memdesc_subslice
tt.func @with_a_hint(%pointers: !pointers, %b: !b, %zeros: !sum, %c0: i32, %c1: i32, %trips: i32) -> !sum {
  %tile = ttg.local_alloc : () -> !tile
  %total = scf.for %trip = %c0 to %trips step %c1 iter_args(%sum = %zeros) -> !sum : i32 {
    %next = tt.load %pointers : !pointers
    %a = ttg.local_load %tile : !tile -> !a
    rocdl.s.setprio 1
    %more = tt.dot %a, %b, %sum : !a * !b -> !sum
    ttg.local_store %next, %tile : tensor<256x64xf16, #rows> -> !tile
    scf.yield %more : !sum
  }
  tt.return %total : !sum
}
}
