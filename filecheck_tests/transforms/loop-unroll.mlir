// RUN: amdgl-opt %s -p triton-loop-unroll,canonicalize,cse | filecheck %s

// Seven trips are two of three copies, and one left over.
// CHECK-LABEL: @seven
// CHECK: scf.for %{{.*}} = %c0 to %{{.*}} step %c3_i32
// CHECK-COUNT-3: tt.store
// CHECK-NEXT: }
// CHECK: tt.store
// CHECK-NOT: tt.store
// CHECK-NOT: tt.loop_unroll_factor
tt.func @seven(%p: !tt.ptr<i32>) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c7 = arith.constant 7 : i32
  scf.for %i = %c0 to %c7 step %c1 : i32 {
    tt.store %p, %i : !tt.ptr<i32>
  } {tt.loop_unroll_factor = 3 : i32}
  tt.return
}
