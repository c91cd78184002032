// RUN: amdgl-opt %s -t llvm | filecheck %s

#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!barrier = !ttg.memdesc<1xi64, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // One thread stores 127 as the pending count and as the reload value. Pitfall 12.
  // CHECK-LABEL: define {{.*}}init
  // CHECK: [[THREAD:%v[0-9]+]] = call i32 @llvm.amdgcn.workitem.id.x()
  // CHECK: [[FIRST:%v[0-9]+]] = icmp eq i32 [[THREAD]], 0
  // CHECK: br i1 [[FIRST]]
  // CHECK: store i64 545460846719,
  tt.func @init(%barrier: !barrier) {
    amdg.init_barrier %barrier, 128 : !barrier
    tt.return
  }

  // CHECK-LABEL: define {{.*}}arrive
  // CHECK-NOT: br i1
  // CHECK: @llvm.amdgcn.ds.atomic.barrier.arrive.rtn.b64({{.*}}, i64 2)
  // CHECK: lshr i32 {{.*}}, 29
  // CHECK: @llvm.amdgcn.ds.atomic.async.barrier.arrive.b64
  tt.func @arrive(%barrier: !barrier) {
    %parity = amdg.arrive_barrier %barrier, 2 : !barrier -> i32
    amdg.async_copy_mbarrier_arrive %barrier : !barrier
    tt.return
  }

  // A wave sleeps only if its first poll fails.
  // CHECK-LABEL: define {{.*}}wait
  // CHECK:      load volatile i32
  // CHECK:      br i1
  // CHECK:      @llvm.amdgcn.s.sleep(i32 1)
  // CHECK-NEXT: load volatile i32
  // CHECK:      fence syncscope("wavefront") acquire
  tt.func @wait(%barrier: !barrier, %phase: i32) {
    amdg.wait_barrier %barrier, %phase : !barrier
    tt.return
  }
}
