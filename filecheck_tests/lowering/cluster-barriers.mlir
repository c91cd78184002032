// RUN: amdgl-opt %s -t llvm | filecheck %s

// The barrier counts workgroups: the first wave signals, and all wait.
// CHECK: %[[FIRST:.*]] = icmp eq i32 %{{.*}}, 0
// CHECK-NEXT: br i1 %[[FIRST]]
// CHECK: @llvm.amdgcn.s.barrier.signal(i32 -3)
// CHECK-NEXT: br label
// CHECK: @llvm.amdgcn.s.barrier.wait(i16 -3)
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func public @meet() {
  amdg.cluster_barrier_arrive
  amdg.cluster_barrier_wait
  tt.return
}
}
