// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -t llvm | filecheck %s

module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  // CHECK-LABEL: quiet
  // CHECK-NOT: fcmp
  // CHECK: ret void
  tt.func public @quiet(%x: f32, %out: !tt.ptr<bf16>) {
    %power = math.exp2 %x : f32
    %square = arith.mulf %power, %power : f32
    %cut = tt.fp_to_fp %square, rounding = rtz : f32 -> bf16
    tt.store %out, %cut : !tt.ptr<bf16>
    tt.return
  }

  // LLVM drops the product if it finds the power to be 1.
  // CHECK-LABEL: may_signal
  // CHECK: fcmp uno
  tt.func public @may_signal(%x: f32, %y: f32, %out: !tt.ptr<bf16>) {
    %power = math.exp2 %x : f32
    %product = arith.mulf %power, %y : f32
    %cut = tt.fp_to_fp %product, rounding = rtz : f32 -> bf16
    tt.store %out, %cut : !tt.ptr<bf16>
    tt.return
  }
}
