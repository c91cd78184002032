// RUN: amdgl-opt %s --arch gfx942 -p amdgl-legalize-dots | filecheck %s --check-prefixes=CHECK,OLD
// RUN: amdgl-opt %s --arch gfx950 -p amdgl-legalize-dots | filecheck %s --check-prefixes=CHECK,NEW

// CHECK-LABEL: @sum
// CHECK: tt.dot %a, %a, %c
// CHECK-NOT: arith.addf
tt.func @sum(%a: tensor<32x32xf16>, %c: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  %0 = tt.dot %a, %a, %zero : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
  %1 = arith.addf %c, %0 : tensor<32x32xf32>
  tt.return %1 : tensor<32x32xf32>
}

// CHECK-LABEL: @narrow_types
// OLD: tt.dot {{.*}} : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
// NEW: tt.dot {{.*}} : tensor<32x32xf8E5M2> * tensor<32x32xf8E5M2> -> tensor<32x32xf32>
// CHECK-NEXT: arith.truncf
tt.func @narrow_types(%a: tensor<32x32xf8E5M2>, %c: tensor<32x32xf16>) -> tensor<32x32xf16> {
  %0 = tt.dot %a, %a, %c : tensor<32x32xf8E5M2> * tensor<32x32xf8E5M2> -> tensor<32x32xf16>
  tt.return %0 : tensor<32x32xf16>
}

// CHECK-LABEL: @scaled
// OLD: ttg.fp4_to_fp %a {axis = 1 : i32} : tensor<32x32xi8> -> tensor<32x64xbf16>
// OLD: arith.mulf
// OLD: tt.dot {{.*}} : tensor<32x64xbf16> * tensor<64x32xbf16>
// NEW: tt.dot_scaled
tt.func @scaled(%a: tensor<32x32xi8>, %scale: tensor<32x2xi8>, %c: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %0 = tt.dot_scaled %a scale %scale, %a, %c lhs = e2m1 rhs = e2m1 {fastMath = false} : tensor<32x32xi8>, tensor<32x2xi8> * tensor<32x32xi8> -> tensor<32x32xf32>
  tt.return %0 : tensor<32x32xf32>
}
