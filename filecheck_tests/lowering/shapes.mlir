// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -t llvm | filecheck %s

#row = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
#pairs = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [32, 1], warpsPerCTA = [1, 1], order = [1, 0]}>
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: @"join_then_split"
  // CHECK-NEXT: {
  // CHECK-NEXT: entry:
  // CHECK-NEXT: insertvalue {float} poison, float %".2", 0
  tt.func private @join_then_split(%a: tensor<32xf32, #row>, %b: tensor<32xf32, #row>) -> tensor<32xf32, #row> {
    %0 = tt.join %a, %b : tensor<32xf32, #row> -> tensor<32x2xf32, #pairs>
    %1, %2 = tt.split %0 : tensor<32x2xf32, #pairs> -> tensor<32xf32, #row>
    tt.return %2 : tensor<32xf32, #row>
  }

  // CHECK-LABEL: @"swap_halves"
  // CHECK: insertvalue {{.*}}, float %".2", 0
  // CHECK-NEXT: insertvalue {{.*}}, float %".1", 1
  tt.func private @swap_halves(%whole: tensor<64xf32, #row>) -> tensor<64xf32, #row> {
    %low = amdg.extract_slice %whole [0] : tensor<64xf32, #row> to tensor<32xf32, #row>
    %high = amdg.extract_slice %whole [32] : tensor<64xf32, #row> to tensor<32xf32, #row>
    %0 = amdg.concat %high, %low : tensor<32xf32, #row>, tensor<32xf32, #row> -> tensor<64xf32, #row>
    tt.return %0 : tensor<64xf32, #row>
  }
}
