// RUN: amdgl-opt %s | filecheck %s
// RUN: amdgl-opt %s --print-op-generic | amdgl-opt | filecheck %s
// RUN: amdgl-opt %s --print-debuginfo | amdgl-opt | filecheck %s

// Each tt op prints as it is written, also after a trip through the generic form.

// CHECK: tt.func private @twice(%n: i32) -> i32 attributes {noinline = true} {
tt.func private @twice(%n: i32) -> i32 attributes {noinline = true} {
  // CHECK: tt.return %n : i32
  tt.return %n : i32
}

// CHECK: tt.func public @scalars(%p: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %table: !tt.ptr<i32, "constant">, %x: f32) {
tt.func public @scalars(%p: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %table: !tt.ptr<i32, "constant">, %x: f32) {
  // CHECK: %id = tt.get_program_id y : i32
  %id = tt.get_program_id y : i32
  // CHECK: %count = tt.get_num_programs z : i32
  %count = tt.get_num_programs z : i32
  // CHECK: %doubled = tt.call @twice(%id) : (i32) -> i32
  %doubled = tt.call @twice(%id) : (i32) -> i32
  // CHECK: %address = tt.ptr_to_int %p : !tt.ptr<f32> -> i64
  %address = tt.ptr_to_int %p : !tt.ptr<f32> -> i64
  // CHECK: %flag = tt.int_to_ptr %address : i64 -> !tt.ptr<i32>
  %flag = tt.int_to_ptr %address : i64 -> !tt.ptr<i32>
  // CHECK: %bits = tt.bitcast %x : f32 -> i32
  %bits = tt.bitcast %x : f32 -> i32
  // CHECK: %small = tt.fp_to_fp %x, rounding = rtz : f32 -> f8E5M2
  %small = tt.fp_to_fp %x, rounding = rtz : f32 -> f8E5M2
  // CHECK: %clamped = tt.clampf %x, %x, %x, propagateNan = all : f32
  %clamped = tt.clampf %x, %x, %x, propagateNan = all : f32
  // CHECK: %root = tt.precise_sqrt %x : f32
  %root = tt.precise_sqrt %x : f32
  // CHECK: %exact = tt.precise_divf %x, %root : f32
  %exact = tt.precise_divf %x, %root : f32
  // CHECK: %rough = tt.approx_divf %x, %root : f32
  %rough = tt.approx_divf %x, %root : f32
  // CHECK: %high = tt.mulhiui %id, %count : i32
  %high = tt.mulhiui %id, %count : i32
  // CHECK: %power = tt.extern_elementwise %x, %x {libname = "", libpath = "", pure = true, symbol = "__ocml_pow_f32"} : (f32, f32) -> f32
  %power = tt.extern_elementwise %x, %x {libname = "", libpath = "", pure = true, symbol = "__ocml_pow_f32"} : (f32, f32) -> f32
  // CHECK: %old = tt.atomic_rmw fadd, relaxed, sys, %p, %x : (!tt.ptr<f32>, f32) -> f32
  %old = tt.atomic_rmw fadd, relaxed, sys, %p, %x : (!tt.ptr<f32>, f32) -> f32
  // CHECK: %was = tt.atomic_cas acq_rel, gpu, %flag, %id, %count : (!tt.ptr<i32>, i32, i32) -> i32
  %was = tt.atomic_cas acq_rel, gpu, %flag, %id, %count : (!tt.ptr<i32>, i32, i32) -> i32
  // CHECK: %seen = tt.atomic_load acquire, cta, %flag : (!tt.ptr<i32>) -> i32
  %seen = tt.atomic_load acquire, cta, %flag : (!tt.ptr<i32>) -> i32
  // CHECK: tt.atomic_store release, gpu, %flag, %seen : !tt.ptr<i32>
  tt.atomic_store release, gpu, %flag, %seen : !tt.ptr<i32>
  // CHECK: %ready = tt.atomic_poll acquire, gpu, %flag, %id timeout %address : !tt.ptr<i32>, i32 -> i1
  %ready = tt.atomic_poll acquire, gpu, %flag, %id timeout %address : !tt.ptr<i32>, i32 -> i1
  // CHECK: tt.assert %ready, "a \22quoted\22 caf\C3\A9" : i1
  tt.assert %ready, "a \22quoted\22 caf\C3\A9" : i1
  // CHECK: tt.print "id: " {hex = false, isSigned = array<i32: 1>} : %id : i32
  tt.print "id: " {hex = false, isSigned = array<i32: 1>} : %id : i32
  // CHECK: tt.return
  tt.return
}

// CHECK: tt.func public @tensors(%p: !tt.ptr<f32>, %mask: tensor<16xi1>, %zero: tensor<16xf32>) {
tt.func public @tensors(%p: !tt.ptr<f32>, %mask: tensor<16xi1>, %zero: tensor<16xf32>) {
  // CHECK: %range = tt.make_range {end = 20 : i32, start = 4 : i32} : tensor<16xi32>
  %range = tt.make_range {end = 20 : i32, start = 4 : i32} : tensor<16xi32>
  // CHECK: %base = tt.splat %p : !tt.ptr<f32> -> tensor<16x!tt.ptr<f32>>
  %base = tt.splat %p : !tt.ptr<f32> -> tensor<16x!tt.ptr<f32>>
  // CHECK: %at = tt.addptr %base, %range : tensor<16x!tt.ptr<f32>>, tensor<16xi32>
  %at = tt.addptr %base, %range : tensor<16x!tt.ptr<f32>>, tensor<16xi32>
  // CHECK: %row = tt.load %at, %mask, %zero {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_last>, isVolatile = true} : tensor<16x!tt.ptr<f32>>
  %row = tt.load %at, %mask, %zero {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_last>, isVolatile = true} : tensor<16x!tt.ptr<f32>>
  // CHECK: tt.store %at, %row, %mask : tensor<16x!tt.ptr<f32>>
  tt.store %at, %row, %mask : tensor<16x!tt.ptr<f32>>
  // CHECK: %column = tt.expand_dims %row {axis = 1 : i32} : tensor<16xf32> -> tensor<16x1xf32>
  %column = tt.expand_dims %row {axis = 1 : i32} : tensor<16xf32> -> tensor<16x1xf32>
  // CHECK: %square = tt.broadcast %column : tensor<16x1xf32> -> tensor<16x16xf32>
  %square = tt.broadcast %column : tensor<16x1xf32> -> tensor<16x16xf32>
  // CHECK: %flipped = tt.trans %square {order = array<i32: 1, 0>} : tensor<16x16xf32> -> tensor<16x16xf32>
  %flipped = tt.trans %square {order = array<i32: 1, 0>} : tensor<16x16xf32> -> tensor<16x16xf32>
  // CHECK: %flat = tt.reshape %square allow_reorder : tensor<16x16xf32> -> tensor<256xf32>
  %flat = tt.reshape %square allow_reorder : tensor<16x16xf32> -> tensor<256xf32>
  // CHECK: %pairs = tt.join %row, %zero : tensor<16xf32> -> tensor<16x2xf32>
  %pairs = tt.join %row, %zero : tensor<16xf32> -> tensor<16x2xf32>
  // CHECK: %left, %right = tt.split %pairs : tensor<16x2xf32> -> tensor<16xf32>
  %left, %right = tt.split %pairs : tensor<16x2xf32> -> tensor<16xf32>
  // CHECK: %both = tt.cat %left, %right : tensor<16xf32> -> tensor<32xf32>
  %both = tt.cat %left, %right : tensor<16xf32> -> tensor<32xf32>
  // CHECK: %product = tt.dot %square, %flipped, %square, inputPrecision = tf32 : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  %product = tt.dot %square, %flipped, %square, inputPrecision = tf32 : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  // CHECK: %picked = tt.gather %both[%range] {axis = 0 : i32} : (tensor<32xf32>, tensor<16xi32>) -> tensor<16xf32>
  %picked = tt.gather %both[%range] {axis = 0 : i32} : (tensor<32xf32>, tensor<16xi32>) -> tensor<16xf32>
  // CHECK: %bins = tt.histogram %range, %mask : tensor<16xi32> -> tensor<32xi32>
  %bins = tt.histogram %range, %mask : tensor<16xi32> -> tensor<32xi32>
  // CHECK: %moved = tt.elementwise_inline_asm "v_mov_b32 $0, $1" {constraints = "=v,v", packed_element = 1 : i32, pure = true} %row : tensor<16xf32> -> tensor<16xf32>
  %moved = tt.elementwise_inline_asm "v_mov_b32 $0, $1" {constraints = "=v,v", packed_element = 1 : i32, pure = true} %row : tensor<16xf32> -> tensor<16xf32>
  // CHECK: %last = "tt.reduce"(%row) <{axis = 0 : i32}> ({
  %last = "tt.reduce"(%row) <{axis = 0 : i32}> ({
  // CHECK: ^bb0(%a: f32, %b: f32):
  ^bb0(%a: f32, %b: f32):
    // CHECK: tt.reduce.return %b : f32
    tt.reduce.return %b : f32
  }) : (tensor<16xf32>) -> f32
  // CHECK: %prefixes = "tt.scan"(%row) <{axis = 0 : i32, reverse = true}> ({
  %prefixes = "tt.scan"(%row) <{axis = 0 : i32, reverse = true}> ({
  // CHECK: ^bb0(%c: f32, %d: f32):
  ^bb0(%c: f32, %d: f32):
    // CHECK: tt.scan.return %c : f32
    tt.scan.return %c : f32
  }) : (tensor<16xf32>) -> tensor<16xf32>
  // CHECK: %same = "tt.map_elementwise"(%row) <{pack = 1 : i32}> ({
  %same = "tt.map_elementwise"(%row) <{pack = 1 : i32}> ({
  // CHECK: ^bb0(%e: f32):
  ^bb0(%e: f32):
    // CHECK: tt.map_elementwise.return %e : f32
    tt.map_elementwise.return %e : f32
  }) : (tensor<16xf32>) -> tensor<16xf32>
  // CHECK: tt.return
  tt.return
}

// CHECK: tt.func public @scaled(%a: tensor<16x32xi8>, %s: tensor<16x2xi8>, %b: tensor<64x16xbf16>, %c: tensor<16x16xf32>) {
tt.func public @scaled(%a: tensor<16x32xi8>, %s: tensor<16x2xi8>, %b: tensor<64x16xbf16>, %c: tensor<16x16xf32>) {
  // CHECK: %d = tt.dot_scaled %a scale %s, %b, %c lhs = e2m1 rhs = bf16 {fastMath = false} : tensor<16x32xi8>, tensor<16x2xi8> * tensor<64x16xbf16> -> tensor<16x16xf32>
  %d = tt.dot_scaled %a scale %s, %b, %c lhs = e2m1 rhs = bf16 {fastMath = false} : tensor<16x32xi8>, tensor<16x2xi8> * tensor<64x16xbf16> -> tensor<16x16xf32>
  // CHECK: tt.return
  tt.return
}

// CHECK: tt.func public @descriptors(%p: !tt.ptr<i16>, %n: i32, %stride: i64, %rows: tensor<8xi32>) {
tt.func public @descriptors(%p: !tt.ptr<i16>, %n: i32, %stride: i64, %rows: tensor<8xi32>) {
  // CHECK: %desc = tt.make_tensor_descriptor %p, [%n, %n], [%stride, %stride] {padding = 2 : i32} : <i16>, <1x32xui16>
  %desc = tt.make_tensor_descriptor %p, [%n, %n], [%stride, %stride] {padding = 2 : i32} : <i16>, <1x32xui16>
  // CHECK: %block = tt.descriptor_load %desc[%n, %n] : !tt.tensordesc<1x32xui16> -> tensor<1x32xi16>
  %block = tt.descriptor_load %desc[%n, %n] : !tt.tensordesc<1x32xui16> -> tensor<1x32xi16>
  // CHECK: tt.descriptor_store %desc[%n, %n], %block : !tt.tensordesc<1x32xui16>, tensor<1x32xi16>
  tt.descriptor_store %desc[%n, %n], %block : !tt.tensordesc<1x32xui16>, tensor<1x32xi16>
  // CHECK: tt.descriptor_reduce max, %desc[%n, %n], %block : !tt.tensordesc<1x32xui16>, tensor<1x32xi16>
  tt.descriptor_reduce max, %desc[%n, %n], %block : !tt.tensordesc<1x32xui16>, tensor<1x32xi16>
  // CHECK: %some = tt.descriptor_gather %desc[%rows, %n] : (!tt.tensordesc<1x32xui16>, tensor<8xi32>, i32) -> tensor<8x32xi16>
  %some = tt.descriptor_gather %desc[%rows, %n] : (!tt.tensordesc<1x32xui16>, tensor<8xi32>, i32) -> tensor<8x32xi16>
  // CHECK: tt.descriptor_scatter %desc[%rows, %n], %some : !tt.tensordesc<1x32xui16>, tensor<8xi32>, i32, tensor<8x32xi16>
  tt.descriptor_scatter %desc[%rows, %n], %some : !tt.tensordesc<1x32xui16>, tensor<8xi32>, i32, tensor<8x32xi16>
  // CHECK: tt.return
  tt.return
}
