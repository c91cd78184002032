// RUN: amdgl-opt %s -p inline,canonicalize --split-input-file --verify-diagnostics | filecheck %s

// CHECK-NOT: @square
// CHECK: tt.func private @kept
// CHECK-LABEL: @kernel(
// CHECK: arith.mulf
// CHECK: tt.call @kept
tt.func private @square(%x: f32) -> f32 {
  %0 = arith.mulf %x, %x : f32
  tt.return %0 : f32
}
tt.func private @kept(%x: f32) -> f32 attributes {noinline = true} {
  tt.return %x : f32
}
tt.func public @kernel(%x: f32, %out: !tt.ptr<f32>) {
  %0 = tt.call @square(%x) : (f32) -> f32
  %1 = tt.call @kept(%0) : (f32) -> f32
  tt.store %out, %1 : !tt.ptr<f32>
  tt.return
}

// -----

tt.func public @kernel() {
  tt.return
}
tt.func private @forever() {
  // expected-error @+1 {{@forever is recursive}}
  tt.call @forever() : () -> ()
  tt.return
}
