// RUN: amdgl-opt %s -t llvm | filecheck %s

#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!barrier = !ttg.memdesc<1xi64, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 2 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // Each barrier gets LDS of its own, and one thread stores 63 in both of its counts.
  // CHECK-LABEL: define {{.*}}alloc_and_init
  // CHECK: store i64 270582939711, ptr addrspace(3) [[FIRST:[^,]+]],
  // CHECK: [[SECOND:%.+]] = getelementptr i8, ptr addrspace(3) [[FIRST]], i32 8
  // CHECK: store i64 270582939711, ptr addrspace(3) [[SECOND]],
  // CHECK: @llvm.amdgcn.s.barrier()
  // CHECK: @llvm.amdgcn.ds.atomic.barrier.arrive.rtn.b64(ptr addrspace(3) [[FIRST]], i64 1)
  tt.func @alloc_and_init() {
    %first = amdg.alloc_barrier : !barrier
    %second = amdg.alloc_barrier : !barrier
    amdg.init_barrier %first : !barrier
    amdg.init_barrier %second : !barrier
    %token = amdg.arrive_barrier %first, 1 : !barrier -> !amdg.barrier_token
    tt.return
  }

  // The poll compares with the parity that the arrival saw.
  // CHECK-LABEL: define {{.*}}arrive_and_wait
  // CHECK:      [[STATE:%.+]] = call i64 @llvm.amdgcn.ds.atomic.barrier.arrive.rtn.b64({{.*}}, i64 2)
  // CHECK-NEXT: [[LOW:%.+]] = trunc i64 [[STATE]] to i32
  // CHECK-NEXT: [[PHASE:%.+]] = lshr i32 [[LOW]], 29
  // CHECK-NEXT: [[PARITY:%.+]] = and i32 [[PHASE]], 1
  // CHECK:      load volatile i32
  // CHECK:      icmp eq i32 {{.*}}[[PARITY]]
  // CHECK:      @llvm.amdgcn.s.sleep(i32 1)
  // CHECK-NOT:  @llvm.amdgcn.s.barrier
  tt.func @arrive_and_wait(%barrier: !barrier) {
    %token = amdg.arrive_barrier %barrier, 2 : !barrier -> !amdg.barrier_token
    amdg.wait_barrier %token
    tt.return
  }

  // One lane adds the wave's share, and the wave waits for that, since a copy's arrival could overtake it.
  // CHECK-LABEL: define {{.*}}expect
  // CHECK: br i1
  // CHECK: atomicrmw add ptr addrspace(3) {{.*}}, i32 96
  // CHECK: @llvm.amdgcn.s.wait.dscnt(i16 0)
  // CHECK: br i1
  // CHECK: atomicrmw add ptr addrspace(3) {{.*}}, i32 3 {{.*}}monotonic
  // CHECK: @llvm.amdgcn.s.wait.dscnt(i16 0)
  tt.func @expect(%barrier: !barrier) {
    amdg.expect_barrier %barrier, 3 : !barrier
    amdg.expect_barrier %barrier, 3 {per_wave} : !barrier
    tt.return
  }

  // CHECK-LABEL: define {{.*}}inval
  // CHECK:      @llvm.amdgcn.s.wait.dscnt(i16 0)
  // CHECK-NEXT: @llvm.amdgcn.s.barrier()
  tt.func @inval(%barrier: !barrier) {
    amdg.inval_barrier %barrier : !barrier
    tt.return
  }
}
