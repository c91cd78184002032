// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -t llvm | filecheck %s

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // A barrier does not finish LDS accesses, so they are drained first. Pitfall 10.
  // CHECK-LABEL: @"split_counters"
  // CHECK: fence syncscope("workgroup") release, !mmra
  // CHECK-NEXT: call void @llvm.amdgcn.s.wait.dscnt(i16 0)
  // CHECK-NEXT: call void @llvm.amdgcn.s.barrier()
  // CHECK-NEXT: call void asm sideeffect "", "~{memory}"()
  // CHECK-NEXT: fence syncscope("workgroup") acquire, !mmra
  tt.func public @split_counters() {
    ttg.barrier local
    tt.return
  }

  // A wave that meets no other still drains its own accesses. Pitfall 10.
  // CHECK-LABEL: @"wave_only"
  // CHECK: call void @llvm.amdgcn.s.wait.dscnt(i16 0)
  // CHECK-NOT: @llvm.amdgcn.s.barrier
  // CHECK: ret void
  tt.func public @wave_only() {
    ttg.barrier local {amdgl.wave_only}
    tt.return
  }
}

// -----

module attributes {"ttg.num-warps" = 2 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  // Only lgkmcnt is awaited: direct-to-LDS loads stay in flight.
  // CHECK-LABEL: @"one_counter"
  // CHECK: fence syncscope("wavefront") release
  // CHECK-NEXT: call void @llvm.amdgcn.s.waitcnt(i32 49279)
  // CHECK-NEXT: call void @llvm.amdgcn.s.barrier()
  // CHECK: br i1 %".1"
  // CHECK: call void @llvm.amdgcn.s.barrier()
  // CHECK: call void @llvm.amdgcn.s.setprio(i16 2)
  // CHECK: call void @llvm.amdgcn.sched.barrier(i32 0)
  tt.func public @one_counter(%late: i1) {
    ttg.barrier local
    amdg.cond_barrier %late
    rocdl.s.setprio 2
    rocdl.sched.barrier none
    tt.return
  }
}
