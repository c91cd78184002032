// RUN: amdgl-opt %s --split-input-file --arch gfx942 -t llvm | filecheck %s --check-prefixes=CHECK,GFX942
// RUN: amdgl-opt %s --split-input-file --arch gfx950 -t llvm | filecheck %s --check-prefixes=CHECK,GFX950

#mma = #ttg.amd_mfma<{version = 3, warpsPerCTA = [1, 1], instrShape = [32, 32, 8], isTransposed = false}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 64 : i32} {
  // The encoding names the instruction, and a kWidth of twice its own feeds two calls.
  // CHECK-LABEL: define {{.*}}wide
  // CHECK-COUNT-2: call <16 x float> @llvm.amdgcn.mfma.f32.32x32x8bf16.1k(<4 x i16>
  // CHECK-NOT: @llvm.amdgcn.mfma
  // CHECK: ret
  tt.func @wide(%a: tensor<32x16xbf16, #a>, %b: tensor<16x32xbf16, #b>, %c: tensor<32x32xf32, #mma>) -> tensor<32x32xf32, #mma> {
    %d = tt.dot %a, %b, %c : tensor<32x16xbf16, #a> * tensor<16x32xbf16, #b> -> tensor<32x32xf32, #mma>
    tt.return %d : tensor<32x32xf32, #mma>
  }

  // CHECK-LABEL: define {{.*}}ping_pong
  // CHECK: @llvm.amdgcn.mfma
  // CHECK: @llvm.amdgcn.s.barrier
  // CHECK: @llvm.amdgcn.mfma
  tt.func @ping_pong(%a: tensor<32x16xbf16, #a>, %b: tensor<16x32xbf16, #b>, %c: tensor<32x32xf32, #mma>) -> tensor<32x32xf32, #mma> {
    %d = tt.dot %a, %b, %c {pingpong_2step} : tensor<32x16xbf16, #a> * tensor<16x32xbf16, #b> -> tensor<32x32xf32, #mma>
    tt.return %d : tensor<32x32xf32, #mma>
  }
}

// -----

#mma = #ttg.amd_mfma<{version = 3, warpsPerCTA = [1, 1], instrShape = [16, 16, 8], isTransposed = false}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 2}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 2}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 64 : i32} {
  // Precision is given up only where the dot allows it.
  // CHECK-LABEL: define {{.*}}precision
  // GFX942: @llvm.amdgcn.mfma.f32.16x16x8.xf32(<2 x float>
  // GFX950-COUNT-2: @llvm.amdgcn.mfma.f32.16x16x4f32(float
  // CHECK-COUNT-2: @llvm.amdgcn.mfma.f32.16x16x4f32(float
  tt.func @precision(%a: tensor<16x8xf32, #a>, %b: tensor<8x16xf32, #b>, %c: tensor<16x16xf32, #mma>) -> tensor<16x16xf32, #mma> {
    %rough = tt.dot %a, %b, %c, inputPrecision = tf32 : tensor<16x8xf32, #a> * tensor<8x16xf32, #b> -> tensor<16x16xf32, #mma>
    %exact = tt.dot %a, %b, %rough : tensor<16x8xf32, #a> * tensor<8x16xf32, #b> -> tensor<16x16xf32, #mma>
    tt.return %exact : tensor<16x16xf32, #mma>
  }
}

// -----

#mma = #ttg.amd_mfma<{version = 3, warpsPerCTA = [1, 1], instrShape = [4, 64, 64], isTransposed = false}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 4}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 4}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 64 : i32} {
  // Each of the 16 blocks gives its A to all in turn.
  // CHECK-LABEL: define {{.*}}skinny
  // CHECK: @llvm.amdgcn.mfma.f32.4x4x4f16(<4 x half> %[[A:[^,]*]], {{.*}}, i32 4, i32 0, i32 0)
  // CHECK: @llvm.amdgcn.mfma.f32.4x4x4f16(<4 x half> %[[A]], {{.*}}, i32 4, i32 15, i32 0)
  tt.func @skinny(%a: tensor<4x64xf16, #a>, %b: tensor<64x64xf16, #b>, %c: tensor<4x64xf32, #mma>) -> tensor<4x64xf32, #mma> {
    %d = tt.dot %a, %b, %c : tensor<4x64xf16, #a> * tensor<64x64xf16, #b> -> tensor<4x64xf32, #mma>
    tt.return %d : tensor<4x64xf32, #mma>
  }
}

// -----

#blocked = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 8], warpsPerCTA = [1, 1], order = [1, 0]}>
#a = #ttg.dot_op<{opIdx = 0, parent = #blocked}>
#b = #ttg.dot_op<{opIdx = 1, parent = #blocked}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 64 : i32} {
  // A blocked accumulator takes packed dot products where the target has them.
  // CHECK-LABEL: define {{.*}}in_lanes
  // GFX942-COUNT-4: call float @llvm.fmuladd
  // GFX950-COUNT-2: call float @llvm.amdgcn.fdot2.f32.bf16(<2 x bfloat>
  tt.func @in_lanes(%a: tensor<8x4xbf16, #a>, %b: tensor<4x8xbf16, #b>, %c: tensor<8x8xf32, #blocked>) -> tensor<8x8xf32, #blocked> {
    %d = tt.dot %a, %b, %c : tensor<8x4xbf16, #a> * tensor<4x8xbf16, #b> -> tensor<8x8xf32, #blocked>
    tt.return %d : tensor<8x8xf32, #blocked>
  }
}
