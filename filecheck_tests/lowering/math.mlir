// RUN: amdgl-opt %s --arch gfx1250 -t llvm | filecheck %s

#one = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: @"half_is_computed_in_f32"
  // CHECK: fpext half
  // CHECK-NEXT: call float @llvm.amdgcn.exp2
  // CHECK-NEXT: fptrunc float
  tt.func @half_is_computed_in_f32(%x: tensor<32xf16, #one>) {
    %y = math.exp2 %x : tensor<32xf16, #one>
    tt.return
  }

  // CHECK-LABEL: @"square_roots"
  // CHECK: @llvm.amdgcn.sqrt
  // CHECK-NEXT: @llvm.sqrt
  tt.func @square_roots(%x: tensor<32xf32, #one>) {
    %fast = math.sqrt %x : tensor<32xf32, #one>
    %precise = tt.precise_sqrt %x : tensor<32xf32, #one>
    tt.return
  }

  // CHECK-LABEL: @"needs_no_library"
  // CHECK-NOT: __ocml
  // CHECK: @llvm.copysign
  // CHECK-NOT: __ocml
  tt.func @needs_no_library(%x: tensor<32xf32, #one>) {
    %y = tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "__ocml_tanh_f32"} : (tensor<32xf32, #one>) -> tensor<32xf32, #one>
    tt.return
  }
}
