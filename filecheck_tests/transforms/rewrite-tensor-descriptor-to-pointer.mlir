// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -p triton-rewrite-tensor-descriptor-to-pointer | filecheck %s

// A parameter becomes base, sizes, strides and two flags; each dimension adds a term and a bounds check.
// CHECK-LABEL: @copy_block
// CHECK-SAME: !tt.ptr<i16>, %{{[^:]*}}: i64, %{{[^:]*}}: i64, %{{[^:]*}}: i64, %{{[^:]*}}: i64, %{{[^:]*}}: i1, %{{[^:]*}}: i1, %{{[^:]*}}: i32 {tt.divisibility = 16 : i32})
tt.func public @copy_block(%matrix: !tt.tensordesc<8x16xsi16>, %at: i32 {tt.divisibility = 16 : i32}) {
  // CHECK: arith.cmpi sge, {{.*}} : tensor<8x1xi64>
  // CHECK: arith.cmpi slt, {{.*}} : tensor<8x1xi64>
  // CHECK: arith.cmpi slt, {{.*}} : tensor<1x16xi64>
  // CHECK: %[[ZEROS:.*]] = arith.constant dense<0> : tensor<8x16xi16>
  // CHECK: %[[BLOCK:.*]] = tt.load %{{.*}}, %{{.*}}, %[[ZEROS]]
  %block = tt.descriptor_load %matrix[%at, %at] : !tt.tensordesc<8x16xsi16> -> tensor<8x16xi16>
  // CHECK: tt.store %{{.*}}, %[[BLOCK]], %{{.*}} : tensor<8x16x!tt.ptr<i16>>
  tt.descriptor_store %matrix[%at, %at], %block : !tt.tensordesc<8x16xsi16>, tensor<8x16xi16>
  tt.return
}

// -----

// CHECK-LABEL: @carried
// CHECK-NOT: tensordesc
tt.func public @carried(%base: !tt.ptr<f32>, %other: !tt.tensordesc<32xf32>, %size: i32, %swap: i1) -> tensor<32xf32> {
  %one = arith.constant 1 : i64
  %made = tt.make_tensor_descriptor %base, [%size], [%one] {padding = 2 : i32} : <f32>, <32xf32>
  // CHECK: scf.for {{.*}} -> (!tt.ptr<f32>, i64, i64, i1, i1, i32)
  %last:2 = scf.for %step = %size to %size step %size iter_args(%current = %made, %at = %size) -> (!tt.tensordesc<32xf32>, i32) : i32 {
    // CHECK-COUNT-5: arith.select
    %next = arith.select %swap, %current, %other : !tt.tensordesc<32xf32>
    scf.yield %next, %step : !tt.tensordesc<32xf32>, i32
  }
  // CHECK: arith.constant dense<0x7FC00000>
  // CHECK: tt.load
  // CHECK: arith.constant dense<-8192>
  %block = tt.descriptor_load %last#0[%last#1] : !tt.tensordesc<32xf32> -> tensor<32xf32>
  tt.return %block : tensor<32xf32>
}

// -----

// CHECK-LABEL: @unsigned_maximum
// CHECK: tt.atomic_rmw umax
tt.func public @unsigned_maximum(%counts: !tt.tensordesc<32xui32>, %at: i32, %new: tensor<32xi32>) {
  tt.descriptor_reduce max, %counts[%at], %new : !tt.tensordesc<32xui32>, tensor<32xi32>
  tt.return
}

// -----

tt.func public @float_maximum(%peaks: !tt.tensordesc<32xf16>, %at: i32, %new: tensor<32xf16>) {
  // expected-error @+1 {{no atomic does the reduction 'max'}}
  tt.descriptor_reduce max, %peaks[%at], %new : !tt.tensordesc<32xf16>, tensor<32xf16>
  tt.return
}

// -----

// With TDM, only a kernel that needs more than TDM has is rewritten, and only if it takes no descriptor.
module attributes {ttg.target = "hip:gfx1250"} {
  // CHECK-LABEL: @accumulate
  // CHECK: tt.atomic_rmw fadd
  tt.func public @accumulate(%base: !tt.ptr<f32>, %size: i32, %block: tensor<16xf32>) {
    %one = arith.constant 1 : i64
    %row = tt.make_tensor_descriptor %base, [%size], [%one] : <f32>, <16xf32>
    tt.descriptor_reduce add, %row[%size], %block : !tt.tensordesc<16xf32>, tensor<16xf32>
    tt.return
  }

  // CHECK-LABEL: @from_the_host
  // CHECK: tt.descriptor_reduce
  tt.func public @from_the_host(%row: !tt.tensordesc<16xf32>, %at: i32, %block: tensor<16xf32>) {
    tt.descriptor_reduce add, %row[%at], %block : !tt.tensordesc<16xf32>, tensor<16xf32>
    tt.return
  }
}
