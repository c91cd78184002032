// RUN: amdgl-opt %s --arch gfx942 -t llvm | filecheck %s --check-prefixes=CHECK,GFX942
// RUN: amdgl-opt %s --arch gfx950 -t llvm | filecheck %s --check-prefixes=CHECK,GFX950

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>
#columns = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [2, 32], warpsPerCTA = [1, 4], order = [1, 0]}>
module attributes {"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 64 : i32} {
  // Six DPP steps reduce a wave. After one barrier, idle lanes share out the four warps' sums.
  // CHECK-LABEL: define {{.*}}whole
  // CHECK-COUNT-6: @llvm.amdgcn.update.dpp
  // CHECK: @llvm.amdgcn.readlane(i32 %{{.*}}, i32 63)
  // CHECK: store i32 %{{.*}}, ptr addrspace(3)
  // CHECK: @llvm.amdgcn.s.barrier
  // CHECK: load i32, ptr addrspace(3)
  // CHECK-COUNT-2: @llvm.amdgcn.update.dpp
  // CHECK-NOT: @llvm.amdgcn.s.barrier
  // CHECK: ret
  tt.func @whole(%values: tensor<256xi32, #line>) -> i32 {
    %total = "tt.reduce"(%values) <{axis = 0 : i32}> ({
    ^bb0(%first: i32, %second: i32):
      %sum = arith.addi %first, %second : i32
      tt.reduce.return %sum : i32
    }) : (tensor<256xi32, #line>) -> i32
    tt.return %total : i32
  }

  // CHECK-LABEL: define {{.*}}halves
  // GFX942: @llvm.amdgcn.ds.bpermute
  // GFX950: @llvm.amdgcn.permlane32.swap
  // CHECK-NOT: addrspace(3)
  // CHECK: ret
  tt.func @halves(%values: tensor<2x128xi32, #columns>) -> tensor<128xi32, #ttg.slice<{dim = 0, parent = #columns}>> {
    %totals = "tt.reduce"(%values) <{axis = 0 : i32}> ({
    ^bb0(%first: i32, %second: i32):
      %sum = arith.addi %first, %second : i32
      tt.reduce.return %sum : i32
    }) : (tensor<2x128xi32, #columns>) -> tensor<128xi32, #ttg.slice<{dim = 0, parent = #columns}>>
    tt.return %totals : tensor<128xi32, #ttg.slice<{dim = 0, parent = #columns}>>
  }
}
