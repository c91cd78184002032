// RUN: amdgl-opt %s | filecheck %s
// RUN: amdgl-opt %s --print-op-generic | amdgl-opt | filecheck %s
// RUN: amdgl-opt %s --print-debuginfo | amdgl-opt | filecheck %s

// Each amdg op prints as it is written, also after a trip through the generic form.

// CHECK-DAG: #blocked = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#blocked = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
// CHECK-DAG: #shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
// CHECK-DAG: #shared1 = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#shared1 = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
// CHECK-DAG: #smem = #ttg.shared_memory
#smem = #ttg.shared_memory
module attributes {"ttg.num-warps" = 4 : i32} {
  // CHECK: tt.func public @buffers(%p: !tt.ptr<f16>, %at: tensor<32x32xi32, #blocked>, %m: tensor<32x32xi1, #blocked>, %tile: !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, %n: i32) {
  tt.func public @buffers(%p: !tt.ptr<f16>, %at: tensor<32x32xi32, #blocked>, %m: tensor<32x32xi1, #blocked>, %tile: !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, %n: i32) {
    // CHECK: %x = amdg.buffer_load %p[%at], %m stride = %n {contiguity = 8 : i32} : !tt.ptr<f16> -> tensor<32x32xf16, #blocked>
    %x = amdg.buffer_load %p[%at], %m stride = %n {contiguity = 8 : i32} : !tt.ptr<f16> -> tensor<32x32xf16, #blocked>
    // CHECK: amdg.buffer_store %x, %p[%at], %m : !tt.ptr<f16> -> tensor<32x32xf16, #blocked>
    amdg.buffer_store %x, %p[%at], %m : !tt.ptr<f16> -> tensor<32x32xf16, #blocked>
    // CHECK: %old = amdg.buffer_atomic_rmw fadd, relaxed, gpu, %x, %p[%at] : !tt.ptr<f16> -> tensor<32x32xf16, #blocked>
    %old = amdg.buffer_atomic_rmw fadd, relaxed, gpu, %x, %p[%at] : !tt.ptr<f16> -> tensor<32x32xf16, #blocked>
    // CHECK: %was = amdg.buffer_atomic_cas acq_rel, cta, %x, %old, %p[%at] : !tt.ptr<f16> -> tensor<32x32xf16, #blocked>
    %was = amdg.buffer_atomic_cas acq_rel, cta, %x, %old, %p[%at] : !tt.ptr<f16> -> tensor<32x32xf16, #blocked>
    // CHECK: %copy = amdg.buffer_load_to_local %p[%at] mask = %m other = %x cachePolicy = #tt.cache_policy<cache_modifier = cv, eviction_policy = evict_normal> into %tile : !tt.ptr<f16>[tensor<32x32xi32, #blocked>] tensor<32x32xf16, #blocked> -> <32x32xf16, #shared, #smem, mutable>
    %copy = amdg.buffer_load_to_local %p[%at] mask = %m other = %x cachePolicy = #tt.cache_policy<cache_modifier = cv, eviction_policy = evict_normal> into %tile : !tt.ptr<f16>[tensor<32x32xi32, #blocked>] tensor<32x32xf16, #blocked> -> <32x32xf16, #shared, #smem, mutable>
    // CHECK: %done = amdg.async_wait %copy {num_inst = 3 : i32}
    %done = amdg.async_wait %copy {num_inst = 3 : i32}
    // CHECK: %wide = amdg.concat %x, %old : tensor<32x32xf16, #blocked>, tensor<32x32xf16, #blocked> -> tensor<32x64xf16, #blocked>
    %wide = amdg.concat %x, %old : tensor<32x32xf16, #blocked>, tensor<32x32xf16, #blocked> -> tensor<32x64xf16, #blocked>
    // CHECK: %right = amdg.extract_slice %wide [0, 32] : tensor<32x64xf16, #blocked> to tensor<32x32xf16, #blocked>
    %right = amdg.extract_slice %wide [0, 32] : tensor<32x64xf16, #blocked> to tensor<32x32xf16, #blocked>
    // CHECK: tt.return
    tt.return
  }

  // CHECK: tt.func public @copies(%desc: !tt.tensordesc<32x32xf16, #shared>, %tile: !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, %bar: !ttg.memdesc<1xi64, #shared1, #smem, mutable>, %p: tensor<32x32x!tt.ptr<f16>, #blocked>, %rows: tensor<32xi32>, %n: i32, %if: i1) {
  tt.func public @copies(%desc: !tt.tensordesc<32x32xf16, #shared>, %tile: !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, %bar: !ttg.memdesc<1xi64, #shared1, #smem, mutable>, %p: tensor<32x32x!tt.ptr<f16>, #blocked>, %rows: tensor<32xi32>, %n: i32, %if: i1) {
    // CHECK: amdg.init_barrier %bar, 128 : !ttg.memdesc<1xi64, #shared1, #smem, mutable>
    amdg.init_barrier %bar, 128 : !ttg.memdesc<1xi64, #shared1, #smem, mutable>
    // CHECK: %moved = amdg.update_tensor_descriptor %desc add_offsets = [%n, %n] pred = %n {clamp_bounds} : !tt.tensordesc<32x32xf16, #shared>
    %moved = amdg.update_tensor_descriptor %desc add_offsets = [%n, %n] pred = %n {clamp_bounds} : !tt.tensordesc<32x32xf16, #shared>
    // CHECK: %in = amdg.async_tdm_copy_global_to_local %moved into %tile, barrier = %bar {warp_used_hint = 12 : i32} : !tt.tensordesc<32x32xf16, #shared>, !ttg.memdesc<1xi64, #shared1, #smem, mutable> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
    %in = amdg.async_tdm_copy_global_to_local %moved into %tile, barrier = %bar {warp_used_hint = 12 : i32} : !tt.tensordesc<32x32xf16, #shared>, !ttg.memdesc<1xi64, #shared1, #smem, mutable> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
    // CHECK: %two = amdg.async_tdm_fused_copy_global_to_local %desc, %moved into %tile, %tile {warp_used_hints = array<i32: 3, 12>} : !tt.tensordesc<32x32xf16, #shared>, !tt.tensordesc<32x32xf16, #shared> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
    %two = amdg.async_tdm_fused_copy_global_to_local %desc, %moved into %tile, %tile {warp_used_hints = array<i32: 3, 12>} : !tt.tensordesc<32x32xf16, #shared>, !tt.tensordesc<32x32xf16, #shared> -> !ttg.memdesc<32x32xf16, #shared, #smem, mutable>, !ttg.memdesc<32x32xf16, #shared, #smem, mutable>
    // CHECK: %out = amdg.async_tdm_copy_local_to_global %desc from %tile : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !tt.tensordesc<32x32xf16, #shared>
    %out = amdg.async_tdm_copy_local_to_global %desc from %tile : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !tt.tensordesc<32x32xf16, #shared>
    // CHECK: %gathered = amdg.async_tdm_gather %desc[%rows] to %tile : tensor<32xi32>, !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !tt.tensordesc<32x32xf16, #shared>
    %gathered = amdg.async_tdm_gather %desc[%rows] to %tile : tensor<32xi32>, !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !tt.tensordesc<32x32xf16, #shared>
    // CHECK: %scattered = amdg.async_tdm_scatter %desc[%rows] from %tile : tensor<32xi32>, !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !tt.tensordesc<32x32xf16, #shared>
    %scattered = amdg.async_tdm_scatter %desc[%rows] from %tile : tensor<32xi32>, !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !tt.tensordesc<32x32xf16, #shared>
    // CHECK: amdg.tdm_prefetch %desc[%n, %n], %if, speculative = true : !tt.tensordesc<32x32xf16, #shared>
    amdg.tdm_prefetch %desc[%n, %n], %if, speculative = true : !tt.tensordesc<32x32xf16, #shared>
    // CHECK: %ops = amdg.async_tdm_wait %in, %out {num = 0 : i32}
    %ops = amdg.async_tdm_wait %in, %out {num = 0 : i32}
    // CHECK: %instructions = amdg.async_tdm_intrinsic_wait {count = 2 : i32}
    %instructions = amdg.async_tdm_intrinsic_wait {count = 2 : i32}
    // CHECK: %stored = amdg.async_copy_local_to_global %tile, %p {cachePolicy = #tt.cache_policy<cache_modifier = cs, eviction_policy = evict_normal>} : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> tensor<32x32x!tt.ptr<f16>, #blocked>
    %stored = amdg.async_copy_local_to_global %tile, %p {cachePolicy = #tt.cache_policy<cache_modifier = cs, eviction_policy = evict_normal>} : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> tensor<32x32x!tt.ptr<f16>, #blocked>
    // CHECK: amdg.async_copy_mbarrier_arrive %bar : !ttg.memdesc<1xi64, #shared1, #smem, mutable>
    amdg.async_copy_mbarrier_arrive %bar : !ttg.memdesc<1xi64, #shared1, #smem, mutable>
    // CHECK: %phase = amdg.arrive_barrier %bar, 1 : !ttg.memdesc<1xi64, #shared1, #smem, mutable> -> i32
    %phase = amdg.arrive_barrier %bar, 1 : !ttg.memdesc<1xi64, #shared1, #smem, mutable> -> i32
    // CHECK: amdg.wait_barrier %bar, %phase : !ttg.memdesc<1xi64, #shared1, #smem, mutable>
    amdg.wait_barrier %bar, %phase : !ttg.memdesc<1xi64, #shared1, #smem, mutable>
    // CHECK: amdg.cond_barrier %if
    amdg.cond_barrier %if
    // CHECK: tt.return
    tt.return
  }

  // CHECK: tt.func public @scales(%bytes: tensor<16x32xi8>, %scale: tensor<16x2xi8>, %each: tensor<16x64xi8>) {
  tt.func public @scales(%bytes: tensor<16x32xi8>, %scale: tensor<16x2xi8>, %each: tensor<16x64xi8>) {
    // CHECK: %wide = amdg.scaled_upcast_fp4 %bytes scale %scale {axis = 1 : i32} : tensor<16x32xi8>, tensor<16x2xi8> -> tensor<16x64xbf16>
    %wide = amdg.scaled_upcast_fp4 %bytes scale %scale {axis = 1 : i32} : tensor<16x32xi8>, tensor<16x2xi8> -> tensor<16x64xbf16>
    // CHECK: %fp4 = amdg.scaled_downcast_fp4 %wide scale %scale {axis = 1 : i32} : tensor<16x64xbf16>, tensor<16x2xi8> -> tensor<16x32xi8>
    %fp4 = amdg.scaled_downcast_fp4 %wide scale %scale {axis = 1 : i32} : tensor<16x64xbf16>, tensor<16x2xi8> -> tensor<16x32xi8>
    // CHECK: %fp8 = amdg.scaled_downcast_fp8 %wide scale %scale {axis = 1 : i32} : tensor<16x64xbf16>, tensor<16x2xi8> -> tensor<16x64xf8E5M2>
    %fp8 = amdg.scaled_downcast_fp8 %wide scale %scale {axis = 1 : i32} : tensor<16x64xbf16>, tensor<16x2xi8> -> tensor<16x64xf8E5M2>
    // CHECK: %again = amdg.scaled_upcast_fp8 %fp8 scale %each : tensor<16x64xf8E5M2>, tensor<16x64xi8> -> tensor<16x64xf16>
    %again = amdg.scaled_upcast_fp8 %fp8 scale %each : tensor<16x64xf8E5M2>, tensor<16x64xi8> -> tensor<16x64xf16>
    // CHECK: tt.return
    tt.return
  }
}
