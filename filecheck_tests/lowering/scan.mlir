// RUN: amdgl-opt %s --arch gfx1250 -t llvm | filecheck %s

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32} {
  // Shifts right by 1, 2, 4 and 8, the lower row's total, then all four warps' totals in one load.
  // CHECK-LABEL: define {{.*}}forward
  // CHECK: update.dpp({{.*}}, i32 273,
  // CHECK: update.dpp({{.*}}, i32 274,
  // CHECK: update.dpp({{.*}}, i32 276,
  // CHECK: update.dpp({{.*}}, i32 280,
  // CHECK: @llvm.amdgcn.readlane(i32 %{{.*}}, i32 15)
  // CHECK: @llvm.amdgcn.s.barrier
  // CHECK: load <4 x i32>, ptr addrspace(3)
  // CHECK-NOT: @llvm.amdgcn.s.barrier
  // CHECK: ret
  tt.func @forward(%values: tensor<128xi32, #line>) -> tensor<128xi32, #line> {
    %sums = "tt.scan"(%values) <{axis = 0 : i32, reverse = false}> ({
    ^bb0(%first: i32, %second: i32):
      %sum = arith.addi %first, %second : i32
      tt.scan.return %sum : i32
    }) : (tensor<128xi32, #line>) -> tensor<128xi32, #line>
    tt.return %sums : tensor<128xi32, #line>
  }

  // A reverse scan shifts left instead. Warps that repeat each other need no LDS.
  // CHECK-LABEL: define {{.*}}backward
  // CHECK: update.dpp({{.*}}, i32 257,
  // CHECK: update.dpp({{.*}}, i32 264,
  // CHECK-NOT: addrspace(3)
  // CHECK: ret
  tt.func @backward(%values: tensor<16xi32, #line>) -> tensor<16xi32, #line> {
    %sums = "tt.scan"(%values) <{axis = 0 : i32, reverse = true}> ({
    ^bb0(%first: i32, %second: i32):
      %sum = arith.addi %first, %second : i32
      tt.scan.return %sum : i32
    }) : (tensor<16xi32, #line>) -> tensor<16xi32, #line>
    tt.return %sums : tensor<16xi32, #line>
  }
}
