// RUN: amdgl-opt %s -p cse | filecheck %s

// CHECK-LABEL: @operand_order
// CHECK-NEXT: %[[SUM:.*]] = arith.addi
// CHECK-NEXT: %[[ONE_WAY:.*]] = arith.subi
// CHECK-NEXT: %[[OTHER_WAY:.*]] = arith.subi
// CHECK-NEXT: tt.return %[[SUM]], %[[SUM]], %[[ONE_WAY]], %[[OTHER_WAY]]
tt.func @operand_order(%x: i32, %y: i32) -> (i32, i32, i32, i32) {
  %0 = arith.addi %x, %y : i32
  %1 = arith.addi %y, %x : i32
  %2 = arith.subi %x, %y : i32
  %3 = arith.subi %y, %x : i32
  tt.return %0, %1, %2, %3 : i32, i32, i32, i32
}

// CHECK-LABEL: @signed_zeros
// CHECK-NEXT: arith.constant 0.0
// CHECK-NEXT: arith.constant -0.0
tt.func @signed_zeros() -> (f32, f32) {
  %0 = arith.constant 0.0 : f32
  %1 = arith.constant -0.0 : f32
  tt.return %0, %1 : f32, f32
}

// A value from inside a branch does not reach what follows it.
// CHECK-LABEL: @dominance
// CHECK-NEXT: %[[SUM:.*]] = arith.addi
// CHECK-NEXT: scf.if
// CHECK-NEXT: arith.muli %[[SUM]]
// CHECK: }
// CHECK-NEXT: arith.muli %[[SUM]]
tt.func @dominance(%if: i1, %x: i32, %pointer: !tt.ptr<i32>) -> i32 {
  %0 = arith.addi %x, %x : i32
  scf.if %if {
    %1 = arith.addi %x, %x : i32
    %2 = arith.muli %1, %x : i32
    tt.store %pointer, %2 : !tt.ptr<i32>
  }
  %3 = arith.muli %0, %x : i32
  tt.return %3 : i32
}

// CHECK-LABEL: @loads
// CHECK-NEXT: %[[FIRST:.*]] = tt.load
// CHECK-NEXT: ttg.async_wait
// CHECK-NEXT: %[[SECOND:.*]] = tt.load
// CHECK-NEXT: scf.if
// CHECK: %[[THIRD:.*]] = tt.load
// CHECK-NEXT: tt.return %[[FIRST]], %[[FIRST]], %[[SECOND]], %[[THIRD]]
tt.func @loads(%if: i1, %pointer: !tt.ptr<i32>) -> (i32, i32, i32, i32) {
  %0 = tt.load %pointer : !tt.ptr<i32>
  %1 = tt.load %pointer : !tt.ptr<i32>
  %token = ttg.async_wait {num = 0 : i32}
  %2 = tt.load %pointer : !tt.ptr<i32>
  scf.if %if {
    tt.store %pointer, %0 : !tt.ptr<i32>
  }
  %3 = tt.load %pointer : !tt.ptr<i32>
  tt.return %0, %1, %2, %3 : i32, i32, i32, i32
}

// Ops with regions are equal if their regions are.
// CHECK-LABEL: @reductions
// CHECK: %[[SUM:.*]] = "tt.reduce"
// CHECK: %[[PRODUCT:.*]] = "tt.reduce"
// CHECK: tt.return %[[SUM]], %[[SUM]], %[[PRODUCT]]
tt.func @reductions(%x: tensor<64xi32>) -> (i32, i32, i32) {
  %0 = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %sum = arith.addi %a, %b : i32
    tt.reduce.return %sum : i32
  }) : (tensor<64xi32>) -> i32
  %1 = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %sum = arith.addi %a, %b : i32
    tt.reduce.return %sum : i32
  }) : (tensor<64xi32>) -> i32
  %2 = "tt.reduce"(%x) <{axis = 0 : i32}> ({
  ^bb0(%a: i32, %b: i32):
    %product = arith.muli %a, %b : i32
    tt.reduce.return %product : i32
  }) : (tensor<64xi32>) -> i32
  tt.return %0, %1, %2 : i32, i32, i32
}
