// RUN: amdgl-opt %s --split-input-file --arch gfx950 -p convert-triton-to-tritongpu,tritonamdgpu-accelerate-matmul | filecheck %s --check-prefix=MFMA
// RUN: amdgl-opt %s --split-input-file --arch gfx1250 -p convert-triton-to-tritongpu,tritonamdgpu-accelerate-matmul | filecheck %s --check-prefix=WMMA

// MFMA: #ttg.amd_mfma<{version = 4, warpsPerCTA = [2, 2], instrShape = [32, 32, 16], isTransposed = true}>
// MFMA: tt.dot {{.*}} kWidth = 8
// WMMA: #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = {{\[\[}}0, 1], [1, 0]]}, instrShape = [16, 16, 32]}>
tt.func @square(%a: tensor<64x64xf16>, %c: tensor<64x64xf32>) {
  %0 = tt.dot %a, %a, %c : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  tt.return
}

// -----

// In a chain each warp keeps whole rows, in tiles small enough for all four to work.
// MFMA: #ttg.amd_mfma<{version = 4, warpsPerCTA = [4, 1], instrShape = [16, 16, 32], isTransposed = true}>
// MFMA: tt.dot {{.*}} kWidth = 8
// MFMA: tt.dot {{.*}} kWidth = 4
// WMMA: ctaLayout = {warp = {{\[\[}}1, 0], [2, 0]]}
tt.func @chain(%a: tensor<64x64xf16>, %c: tensor<64x64xf32>) {
  %0 = tt.dot %a, %a, %c : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  %1 = arith.truncf %0 : tensor<64x64xf32> to tensor<64x64xf16>
  %2 = tt.dot %1, %a, %c : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
  tt.return
}

// -----

// WMMA has no f64, so each thread multiplies a square.
// MFMA: elementBitWidth = 64
// WMMA: #ttg.blocked<{sizePerThread = [4, 4]
// WMMA-NOT: amd_wmma
tt.func @doubles(%a: tensor<64x64xf64>) {
  %0 = tt.dot %a, %a, %a : tensor<64x64xf64> * tensor<64x64xf64> -> tensor<64x64xf64>
  tt.return
}
