// RUN: amdgl-opt %s -p triton-licm | filecheck %s

// The product leaves both loops. The division stays, as the loops may run no trips because %n is zero.
// CHECK: arith.muli
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.addi
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.divsi
tt.func public @kernel(%n: i32, %one: i32, %out: !tt.ptr<i32>) {
  scf.for %i = %one to %n step %one : i32 {
    scf.for %j = %one to %n step %one : i32 {
      %0 = arith.muli %n, %n : i32
      %1 = arith.addi %0, %i : i32
      %2 = arith.divsi %1, %n : i32
      tt.store %out, %2 : !tt.ptr<i32>
    }
  }
  tt.return
}
