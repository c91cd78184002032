// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -t llvm | filecheck %s

#halves = #ttg.blocked<{sizePerThread = [2], threadsPerWarp = [64], warpsPerCTA = [2], order = [0]}>
module attributes {"ttg.num-warps" = 2 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  // One thread takes the ticket for the whole program, and hands it to the others through LDS.
  // CHECK-LABEL: @"ticket"
  // CHECK: fence syncscope("workgroup") release, !dbg
  // CHECK: @llvm.amdgcn.s.barrier
  // CHECK: fence syncscope("agent") release
  // CHECK: atomicrmw add {{.*}} syncscope("agent") monotonic
  // CHECK: fence syncscope("agent") acquire
  // CHECK: store i32 {{.*}}, ptr addrspace(3)
  // CHECK: @llvm.amdgcn.s.barrier
  // CHECK: load i32, ptr addrspace(3)
  tt.func public @ticket(%counter: !tt.ptr<i32>, %out: !tt.ptr<i32>) {
    %one = arith.constant 1 : i32
    %0 = tt.atomic_rmw add, acq_rel, gpu, %counter, %one : (!tt.ptr<i32>, i32) -> i32
    tt.store %out, %0 : !tt.ptr<i32>
    tt.return
  }

  // A signed maximum stays signed. Pitfall 38.
  // CHECK-LABEL: @"kinds"
  // CHECK: call <2 x half> @llvm.amdgcn.raw.ptr.buffer.atomic.fadd
  // CHECK-COUNT-2: call i32 @llvm.amdgcn.raw.ptr.buffer.atomic.smax({{.*}}, i32 0, i32 0)
  // CHECK-COUNT-2: call i32 @llvm.amdgcn.raw.ptr.buffer.atomic.add({{.*}}, i32 0, i32 16)
  // CHECK-COUNT-2: cmpxchg {{.*}} syncscope("workgroup") monotonic monotonic
  tt.func public @kinds(%sums: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %peaks: !tt.ptr<i32>) {
    %index = tt.make_range {end = 256 : i32, start = 0 : i32} : tensor<256xi32, #halves>
    %ones = arith.constant dense<1.0> : tensor<256xf16, #halves>
    %0 = amdg.buffer_atomic_rmw fadd, relaxed, gpu, %ones, %sums[%index] : !tt.ptr<f16> -> tensor<256xf16, #halves>
    %peak = amdg.buffer_atomic_rmw max, relaxed, gpu, %index, %peaks[%index] : !tt.ptr<i32> -> tensor<256xi32, #halves>
    %1 = amdg.buffer_atomic_rmw add, relaxed, sys, %peak, %peaks[%index] : !tt.ptr<i32> -> tensor<256xi32, #halves>
    %places = tt.splat %peaks : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>, #halves>
    %2 = tt.atomic_cas relaxed, cta, %places, %1, %index : (tensor<256x!tt.ptr<i32>, #halves>, tensor<256xi32, #halves>, tensor<256xi32, #halves>) -> tensor<256xi32, #halves>
    tt.return
  }
}

// -----

module attributes {"ttg.num-warps" = 2 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  // CHECK-LABEL: @"signal"
  // CHECK: repeat:
  // CHECK-NEXT: load atomic i32, {{.*}} syncscope("agent") monotonic, align 4
  // CHECK: @llvm.amdgcn.s.memrealtime
  // CHECK: fence syncscope("agent") acquire
  // CHECK: @llvm.amdgcn.s.barrier
  // CHECK: load atomic i32, ptr addrspace(1) %".1" monotonic
  // CHECK: fence syncscope("agent") release
  // CHECK: store atomic i32
  tt.func public @signal(%flag: !tt.ptr<i32>, %patience: i64) {
    %one = arith.constant 1 : i32
    %seen = tt.atomic_poll acquire, gpu, %flag, %one timeout %patience : !tt.ptr<i32>, i32 -> i1
    %0 = tt.atomic_load relaxed, sys, %flag, %seen : (!tt.ptr<i32>, i1) -> i32
    tt.atomic_store release, gpu, %flag, %0 : !tt.ptr<i32>
    tt.return
  }
}
