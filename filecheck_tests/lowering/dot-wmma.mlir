// RUN: amdgl-opt %s --split-input-file --arch gfx1250 -t llvm | filecheck %s

#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = []}, instrShape = [16, 16, 32]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 32 : i32} {
  // The accumulator goes round the loop as one vector, from call to call.
  // CHECK-LABEL: define {{.*}}accumulates
  // CHECK: phi <8 x float>
  // CHECK: %[[HALF:.*]] = call <8 x float> @llvm.amdgcn.wmma.f32.16x16x32.f16(i1 false, <16 x half>
  // CHECK: call <8 x float> @llvm.amdgcn.wmma.f32.16x16x32.f16({{.*}}, i16 0, <8 x float> %[[HALF]],
  // CHECK-NOT: @llvm.amdgcn.wmma
  // CHECK: ret
  tt.func @accumulates(%a: tensor<16x64xf16, #a>, %b: tensor<64x16xf16, #b>, %trips: i32) -> tensor<16x16xf32, #mma> {
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %start = arith.constant dense<0.0> : tensor<16x16xf32, #mma>
    %total = scf.for %trip = %zero to %trips step %one iter_args(%sum = %start) -> tensor<16x16xf32, #mma> : i32 {
      %next = tt.dot %a, %b, %sum : tensor<16x64xf16, #a> * tensor<64x16xf16, #b> -> tensor<16x16xf32, #mma>
      scf.yield %next : tensor<16x16xf32, #mma>
    }
    tt.return %total : tensor<16x16xf32, #mma>
  }

  // With K = 8, half of the registers are zeros, and so is all that the upper lanes give.
  // CHECK-LABEL: define {{.*}}shallow
  // CHECK: insertelement <16 x half> %{{.*}}, half 0xH0000, i32 8
  // CHECK: select i1 %{{.*}}, <16 x half>
  // CHECK: select i1 %{{.*}}, <16 x half>
  // CHECK: @llvm.amdgcn.wmma.f32.16x16x32.f16
  tt.func @shallow(%a: tensor<16x8xf16, #a>, %b: tensor<8x16xf16, #b>, %c: tensor<16x16xf32, #mma>) -> tensor<16x16xf32, #mma> {
    %d = tt.dot %a, %b, %c : tensor<16x8xf16, #a> * tensor<8x16xf16, #b> -> tensor<16x16xf32, #mma>
    tt.return %d : tensor<16x16xf32, #mma>
  }
}

// -----

#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = []}, instrShape = [16, 16, 128]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 16}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 16}>
#scale = #ttg.linear<{register = [[0, 1], [0, 2]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0]], warp = [], block = []}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 32 : i32} {
  // A transposed accumulator swaps the operands, and their types with them.
  // CHECK-LABEL: define {{.*}}mixed
  // CHECK: @llvm.amdgcn.wmma.f32.16x16x128.bf8.fp8(<16 x i32>
  tt.func @mixed(%a: tensor<16x128xf8E4M3FN, #a>, %b: tensor<128x16xf8E5M2, #b>, %c: tensor<16x16xf32, #mma>) -> tensor<16x16xf32, #mma> {
    %d = tt.dot %a, %b, %c : tensor<16x128xf8E4M3FN, #a> * tensor<128x16xf8E5M2, #b> -> tensor<16x16xf32, #mma>
    tt.return %d : tensor<16x16xf32, #mma>
  }

  // The second tile's scales lie in the upper lanes of the same register.
  // CHECK-LABEL: define {{.*}}scaled
  // CHECK: wmma.scale.f32.16x16x128.f8f6f4(i32 4, <8 x i32> {{.*}}, i32 0, <16 x i32> {{.*}}, i32 0, i32 0, i32 %[[SCALES:[^,]*]],
  // CHECK: wmma.scale.f32.16x16x128.f8f6f4(i32 4, <8 x i32> {{.*}}, i32 0, <16 x i32> {{.*}}, i32 1, i32 0, i32 %[[SCALES]],
  tt.func @scaled(%a: tensor<32x128xf8E4M3FN, #a>, %scale: tensor<32x4xi8, #scale>, %b: tensor<64x16xi8, #b>, %c: tensor<32x16xf32, #mma>) -> tensor<32x16xf32, #mma> {
    %d = tt.dot_scaled %a scale %scale, %b, %c lhs = e4m3 rhs = e2m1 {fastMath = false} : tensor<32x128xf8E4M3FN, #a>, tensor<32x4xi8, #scale> * tensor<64x16xi8, #b> -> tensor<32x16xf32, #mma>
    tt.return %d : tensor<32x16xf32, #mma>
  }
}
