// RUN: amdgl-opt %s --arch gfx1250 -t llvm | filecheck %s

#tile = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]}>
#rows = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1], order = [1, 0]}>
module attributes {"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: define {{.*}}within_thread
  // CHECK-NOT: bpermute
  // CHECK: select
  // CHECK-NOT: bpermute
  // CHECK: ret
  tt.func @within_thread(%values: tensor<128x2xf32, #rows>, %indices: tensor<128x2xi32, #rows>) -> tensor<128x2xf32, #rows> {
    %picked = tt.gather %values[%indices] {axis = 1 : i32} : (tensor<128x2xf32, #rows>, tensor<128x2xi32, #rows>) -> tensor<128x2xf32, #rows>
    tt.return %picked : tensor<128x2xf32, #rows>
  }

  // CHECK-LABEL: define {{.*}}within_wave
  // CHECK-COUNT-2: @llvm.amdgcn.ds.bpermute
  // CHECK: select
  // CHECK-NOT: addrspace(3)
  // CHECK: ret
  tt.func @within_wave(%values: tensor<4x64xf32, #tile>, %indices: tensor<4x32xi32, #tile>) -> tensor<4x32xf32, #tile> {
    %picked = tt.gather %values[%indices] {axis = 1 : i32} : (tensor<4x64xf32, #tile>, tensor<4x32xi32, #tile>) -> tensor<4x32xf32, #tile>
    tt.return %picked : tensor<4x32xf32, #tile>
  }

  // CHECK-LABEL: define {{.*}}between_warps
  // CHECK: store float %{{.*}}, ptr addrspace(3)
  // CHECK: @llvm.amdgcn.s.barrier
  // CHECK: load float, ptr addrspace(3)
  tt.func @between_warps(%values: tensor<4x32xf32, #tile>, %indices: tensor<4x32xi32, #tile>) -> tensor<4x32xf32, #tile> {
    %picked = tt.gather %values[%indices] {axis = 0 : i32} : (tensor<4x32xf32, #tile>, tensor<4x32xi32, #tile>) -> tensor<4x32xf32, #tile>
    tt.return %picked : tensor<4x32xf32, #tile>
  }
}
