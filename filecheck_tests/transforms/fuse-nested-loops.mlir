// RUN: amdgl-opt %s -p tritongpu-fuse-nested-loops | filecheck %s

// Without inner trips only the epilogue runs. Otherwise it stands in a branch of the one loop.
// CHECK-LABEL: @nest
// CHECK: scf.if
// CHECK-NEXT: scf.for
// CHECK-NEXT: tt.store %q
// CHECK: } else {
// CHECK: scf.for {{.*}} : i64 {
// CHECK-NEXT: tt.store %p
// CHECK-NOT: scf.for
// CHECK: scf.if
// CHECK-NEXT: tt.store %q
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
  tt.func @nest(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>, %m: i32, %n: i32) {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    scf.for %i = %c0 to %m step %c1 : i32 {
      scf.for %j = %c0 to %n step %c1 : i32 {
        tt.store %p, %j : !tt.ptr<i32>
      }
      tt.store %q, %i : !tt.ptr<i32>
    } {tt.flatten}
    tt.return
  }
}
