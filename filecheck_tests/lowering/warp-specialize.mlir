// RUN: amdgl-opt %s -p tritongpu-allocate-warp-groups,allocate-shared-memory -t llvm --split-input-file --verify-diagnostics | filecheck %s

// The default warps leave the computed capture in LDS; the argument needs no passing. Each group has a named
// barrier, and the workgroup's own only starts and ends the op.
// CHECK-LABEL: define {{.*}}once
// CHECK: icmp ult i32 %{{.*}}, 4
// CHECK: store i32
// CHECK-NOT: store i
// CHECK: @llvm.amdgcn.s.barrier()
// CHECK: @llvm.amdgcn.s.barrier.signal.var(ptr addrspace(3) @"barrier.0", i32 4)
// CHECK: @llvm.amdgcn.s.barrier()
// CHECK: ret void
// CHECK: workers
// CHECK: @llvm.amdgcn.s.barrier()
// CHECK: load i32, ptr addrspace(3)
// CHECK: @llvm.amdgcn.s.barrier.signal.var(ptr addrspace(3) @"barrier.1", i32 2)
// CHECK: @llvm.amdgcn.s.barrier()
// CHECK: ret void
// CHECK-COUNT-2: target("amdgcn.named.barrier", 0)
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func public @once(%p: !tt.ptr<i32>) {
  %id = tt.get_program_id x : i32
  ttg.warp_specialize(%p, %id)
  default {
    ttg.barrier local
    ttg.warp_yield
  }
  partition0(%to: !tt.ptr<i32>, %value: i32) num_warps(2) {
    ttg.barrier local
    tt.store %to, %value : !tt.ptr<i32>
    ttg.warp_return
  } : (!tt.ptr<i32>, i32) -> ()
  tt.return
}
}

// -----

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
tt.func public @no_named_barriers() {
  // expected-error @+1 {{needs hardware that gfx950 does not have}}
  ttg.warp_specialize()
  default {
    ttg.warp_yield
  }
  partition0() num_warps(4) {
    ttg.warp_return
  } : () -> ()
  tt.return
}
}
