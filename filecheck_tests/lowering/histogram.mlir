// RUN: amdgl-opt %s --arch gfx1250 -t llvm | filecheck %s

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32} {
  // Clear, count, read. A value outside the bins adds zero.
  // CHECK-LABEL: define {{.*}}counts
  // CHECK: store i32 0, ptr addrspace(3)
  // CHECK: @llvm.amdgcn.s.barrier
  // CHECK: icmp ult i32 %{{.*}}, 16
  // CHECK-COUNT-2: atomicrmw add ptr addrspace(3)
  // CHECK: @llvm.amdgcn.s.barrier
  // CHECK: load i32, ptr addrspace(3)
  tt.func @counts(%values: tensor<256xi32, #line>) -> tensor<16xi32, #line> {
    %counts = tt.histogram %values : tensor<256xi32, #line> -> tensor<16xi32, #line>
    tt.return %counts : tensor<16xi32, #line>
  }
}
