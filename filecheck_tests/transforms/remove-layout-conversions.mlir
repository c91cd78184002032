// RUN: amdgl-opt %s -p tritongpu-remove-layout-conversions | filecheck %s

#one = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>
#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  // The carried pointers are computed in the load's layout, and the sum follows the load through the branch.
  // CHECK-LABEL: @through_control_flow
  // CHECK-NOT: ttg.convert_layout
  tt.func public @through_control_flow(%base: !tt.ptr<f32>, %n: i32, %go: i1) {
    %zero = arith.constant dense<0.0> : tensor<1024xf32, #one>
    %range = tt.make_range {end = 1024 : i32, start = 0 : i32} : tensor<1024xi32, #one>
    %first = tt.splat %base : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>, #one>
    %last:2 = scf.for %i = %n to %n step %n iter_args(%pointers = %first, %sum = %zero) -> (tensor<1024x!tt.ptr<f32>, #one>, tensor<1024xf32, #one>) : i32 {
      %0 = ttg.convert_layout %pointers : tensor<1024x!tt.ptr<f32>, #one> -> tensor<1024x!tt.ptr<f32>, #four>
      %1 = tt.load %0 : tensor<1024x!tt.ptr<f32>, #four>
      %2 = ttg.convert_layout %1 : tensor<1024xf32, #four> -> tensor<1024xf32, #one>
      %3 = scf.if %go -> (tensor<1024xf32, #one>) {
        %4 = arith.addf %sum, %2 : tensor<1024xf32, #one>
        scf.yield %4 : tensor<1024xf32, #one>
      } else {
        scf.yield %sum : tensor<1024xf32, #one>
      }
      %next = tt.addptr %pointers, %range : tensor<1024x!tt.ptr<f32>, #one>, tensor<1024xi32, #one>
      scf.yield %next, %3 : tensor<1024x!tt.ptr<f32>, #one>, tensor<1024xf32, #one>
    }
    %5 = ttg.convert_layout %last#0 : tensor<1024x!tt.ptr<f32>, #one> -> tensor<1024x!tt.ptr<f32>, #four>
    %6 = ttg.convert_layout %last#1 : tensor<1024xf32, #one> -> tensor<1024xf32, #four>
    tt.store %5, %6 : tensor<1024x!tt.ptr<f32>, #four>
    tt.return
  }

  // One conversion must stay. It goes where the elements are narrow.
  // CHECK-LABEL: @narrowest
  // CHECK: arith.truncf
  // CHECK-NEXT: ttg.convert_layout {{.*}} : tensor<1024xf16
  // CHECK-NOT: ttg.convert_layout
  tt.func public @narrowest(%x: tensor<1024xf32, #one>) -> tensor<1024xf16, #four> {
    %0 = ttg.convert_layout %x : tensor<1024xf32, #one> -> tensor<1024xf32, #four>
    %1 = arith.truncf %0 : tensor<1024xf32, #four> to tensor<1024xf16, #four>
    tt.return %1 : tensor<1024xf16, #four>
  }
}
