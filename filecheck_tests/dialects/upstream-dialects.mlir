// RUN: amdgl-opt %s | filecheck %s
// RUN: amdgl-opt %s --print-op-generic | amdgl-opt | filecheck %s
// RUN: amdgl-opt %s --print-debuginfo | amdgl-opt | filecheck %s

// MLIR's arith, math, scf, cf, ub, llvm and rocdl ops print as they are written.

// CHECK: tt.func public @constants() {
tt.func public @constants() {
  // CHECK: %negative = arith.constant -7 : i8
  %negative = arith.constant -7 : i8
  // CHECK: %yes = arith.constant true
  %yes = arith.constant true
  // CHECK: %tenth = arith.constant 1.000000e-01 : f32
  %tenth = arith.constant 1.000000e-01 : f32
  // CHECK: %precise = arith.constant 3.3333333333333331e-01 : f64
  %precise = arith.constant 3.3333333333333331e-01 : f64
  // CHECK: %signed_zero = arith.constant -0.000000e+00 : bf16
  %signed_zero = arith.constant -0.000000e+00 : bf16
  // CHECK: %minus_infinity = arith.constant dense<0xFF800000> : tensor<1024x1024xf32>
  %minus_infinity = arith.constant dense<0xFF800000> : tensor<1024x1024xf32>
  // CHECK: %nan = arith.constant 0x7E00 : f16
  %nan = arith.constant 0x7E00 : f16
  // CHECK: %tiny = arith.constant 1.953125e-03 : f8E4M3FN
  %tiny = arith.constant 1.953125e-03 : f8E4M3FN
  // CHECK: %table = arith.constant dense<{{\[\[}}1, 2], [3, -4]]> : tensor<2x2xi32>
  %table = arith.constant dense<[[1, 2], [3, -4]]> : tensor<2x2xi32>
  // CHECK: %unset = ub.poison : tensor<4xf32>
  %unset = ub.poison : tensor<4xf32>
  // CHECK: tt.return
  tt.return
}

// CHECK: tt.func public @arithmetic(%n: i32, %x: tensor<4xf32>, %if: i1) {
tt.func public @arithmetic(%n: i32, %x: tensor<4xf32>, %if: i1) {
  // CHECK: %sum = arith.addi %n, %n overflow<nsw> : i32
  %sum = arith.addi %n, %n overflow<nsw> : i32
  // CHECK: %less = arith.cmpi ult, %n, %sum : i32
  %less = arith.cmpi ult, %n, %sum : i32
  // CHECK: %fused = math.fma %x, %x, %x fastmath<nnan,contract> : tensor<4xf32>
  %fused = math.fma %x, %x, %x fastmath<nnan,contract> : tensor<4xf32>
  // CHECK: %power = math.exp2 %x : tensor<4xf32>
  %power = math.exp2 %x : tensor<4xf32>
  // CHECK: %unordered = arith.cmpf uno, %x, %power : tensor<4xf32>
  %unordered = arith.cmpf uno, %x, %power : tensor<4xf32>
  // CHECK: %each = arith.select %unordered, %x, %power : tensor<4xi1>, tensor<4xf32>
  %each = arith.select %unordered, %x, %power : tensor<4xi1>, tensor<4xf32>
  // CHECK: %whole = arith.select %if, %x, %power : tensor<4xf32>
  %whole = arith.select %if, %x, %power : tensor<4xf32>
  // CHECK: %short = arith.truncf %x : tensor<4xf32> to tensor<4xbf16>
  %short = arith.truncf %x : tensor<4xf32> to tensor<4xbf16>
  // CHECK: llvm.intr.assume %less : i1
  llvm.intr.assume %less : i1
  // CHECK: %thread = rocdl.workitem.id.x : i32
  %thread = rocdl.workitem.id.x : i32
  // CHECK: rocdl.s.setprio 1
  rocdl.s.setprio 1
  // CHECK: rocdl.sched.barrier valu|salu
  rocdl.sched.barrier valu|salu
  // CHECK: rocdl.sched.group.barrier mfma_wmma, 2, 0
  rocdl.sched.group.barrier mfma_wmma, 2, 0
  // CHECK: rocdl.s.barrier
  rocdl.s.barrier
  // CHECK: tt.return
  tt.return
}

// CHECK: tt.func public @control(%n: i32, %if: i1) -> i32 {
tt.func public @control(%n: i32, %if: i1) -> i32 {
  // CHECK: %last:2 = scf.for %i = %n to %n step %n iter_args(%a = %n, %b = %if) -> (i32, i1) : i32 {
  %last:2 = scf.for %i = %n to %n step %n iter_args(%a = %n, %b = %if) -> (i32, i1) : i32 {
    // CHECK: scf.if %b {
    scf.if %b {
      // CHECK: rocdl.s.barrier
      rocdl.s.barrier
    }
    // CHECK: scf.yield %i, %b : i32, i1
    scf.yield %i, %b : i32, i1
  } {tt.num_stages = 3 : i32}
  // CHECK: %chosen = scf.if %last#1 -> (i32) {
  %chosen = scf.if %last#1 -> (i32) {
    // CHECK: scf.yield %last#0 : i32
    scf.yield %last#0 : i32
  } else {
    // CHECK: scf.yield %n : i32
    scf.yield %n : i32
  }
  // CHECK: %final = scf.while (%before = %chosen) : (i32) -> i32 {
  %final = scf.while (%before = %chosen) : (i32) -> i32 {
    // CHECK: scf.condition(%if) %before : i32
    scf.condition(%if) %before : i32
  } do {
  // CHECK: ^bb0(%after: i32):
  ^bb0(%after: i32):
    // CHECK: scf.yield %after : i32
    scf.yield %after : i32
  }
  // CHECK: %stage = scf.execute_region -> i32 no_inline {
  %stage = scf.execute_region -> i32 no_inline {
    // CHECK: scf.yield %final : i32
    scf.yield %final : i32
  }
  // CHECK: cf.cond_br %if, ^bb2, ^bb1(%n : i32)
  cf.cond_br %if, ^bb2, ^bb1(%n : i32)
// CHECK: ^bb1(%passed: i32):
^bb1(%passed: i32):
  // CHECK: tt.return %passed : i32
  tt.return %passed : i32
// CHECK: ^bb2:
^bb2:
  // CHECK: cf.br ^bb1(%stage : i32)
  cf.br ^bb1(%stage : i32)
}
