// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -t llvm | filecheck %s

#quad = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // A splat is one value, so its product is computed once.
  // CHECK-LABEL: @"splat_once"
  // CHECK: mul i32
  // CHECK-NOT: mul i32
  // CHECK: ret
  tt.func private @splat_once(%a: i32, %b: i32) -> tensor<128xi32, #quad> {
    %0 = tt.splat %a : i32 -> tensor<128xi32, #quad>
    %1 = tt.splat %b : i32 -> tensor<128xi32, #quad>
    %2 = arith.muli %0, %1 : tensor<128xi32, #quad>
    tt.return %2 : tensor<128xi32, #quad>
  }

  // CHECK-LABEL: @"packed_floats"
  // CHECK-COUNT-2: fadd contract <2 x float>
  // CHECK-COUNT-4: call float @llvm.maxnum
  tt.func private @packed_floats(%a: tensor<128xf32, #quad>, %b: tensor<128xf32, #quad>) {
    %0 = arith.addf %a, %b : tensor<128xf32, #quad>
    %1 = arith.maxnumf %0, %b : tensor<128xf32, #quad>
    tt.return
  }

  // A signed division becomes a shift only where the dividend cannot be negative.
  // CHECK-LABEL: @"division"
  // CHECK: sdiv i32 %".1", 8
  // CHECK: [[ID:%v[0-9]+]] = call i32 @llvm.amdgcn.workgroup.id.y()
  // CHECK: lshr i32 [[ID]], 3
  tt.func private @division(%n: i32) {
    %eight = arith.constant 8 : i32
    %0 = arith.divsi %n, %eight : i32
    %id = tt.get_program_id y : i32
    %1 = arith.divsi %id, %eight : i32
    tt.return
  }
}

// -----

module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func private @fp8_sum(%a: f8E5M2) {
    // expected-error @+1 {{cannot compute in f8E5M2}}
    %0 = arith.addf %a, %a : f8E5M2
    tt.return
  }
}
