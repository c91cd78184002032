// RUN: amdgl-opt %s | filecheck %s

// What Triton 3.8 and earlier write is read, and printed as 3.9 writes it.

#blocked = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory

// CHECK: %desc: !tt.tensordesc<32x32xf16, #shared>
tt.func @older(%desc: !tt.tensordesc<tensor<32x32xf16, #shared>>, %tile: !ttg.memdesc<32x32xf16, #shared, #smem, mutable>,
               %p: !tt.ptr<f16>, %at: tensor<32x32xi32, #blocked>, %ps: tensor<32x32x!tt.ptr<f16>, #blocked>,
               // CHECK-SAME: %table: !tt.ptr<f16, "constant">
               %table: !tt.ptr<f16, 4>) {
  // CHECK-NEXT: tt.load %ps {cachePolicy = #tt.cache_policy<cache_modifier = ca, eviction_policy = evict_first>}
  %x = tt.load %ps evictionPolicy = evict_first cacheModifier = ca : tensor<32x32x!tt.ptr<f16>, #blocked>
  // CHECK-NEXT: tt.store %ps, %x {cachePolicy = #tt.cache_policy<cache_modifier = wt, eviction_policy = evict_normal>}
  tt.store %ps, %x {cache = 6 : i32, evict = 1 : i32} : tensor<32x32x!tt.ptr<f16>, #blocked>
  // CHECK-NEXT: amdg.buffer_load %p[%at] {cachePolicy = {{.*}} = cg, {{.*}}} : !tt.ptr<f16> -> tensor<32x32xf16, #blocked>
  %y = amdgpu.buffer_load %p[%at] cacheModifier = cg : tensor<32x32xf16, #blocked>
  // CHECK-NEXT: amdg.buffer_store %y, %p[%at] : !tt.ptr<f16> -> tensor<32x32xf16, #blocked>
  amdg.buffer_store %y, %p[%at] : tensor<32x32xf16, #blocked>
  // CHECK-NEXT: amdg.buffer_load_to_local %p[%at] into %tile : !tt.ptr<f16>[tensor<32x32xi32, #blocked>] -> <32x32xf16
  %in = amdg.buffer_load_to_local %p[%at] into %tile : <f16>[tensor<32x32xi32, #blocked>] -> <32x32xf16, #shared, #smem, mutable>
  // A TDM store had no result.
  // CHECK-NEXT: %0 = amdg.async_tdm_copy_local_to_global %desc from %tile
  amdg.async_tdm_copy_local_to_global %desc from %tile : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> !tt.tensordesc<32x32xf16, #shared>
  // 3.9 prints this form without braces, and cannot read it back.
  // CHECK-NEXT: amdg.async_copy_local_to_global %tile, %ps {cachePolicy = #tt.cache_policy<cache_modifier = cs,
  %out = amdg.async_copy_local_to_global %tile, %ps cachePolicy = #tt.cache_policy<cache_modifier = cs, eviction_policy = evict_normal> : !ttg.memdesc<32x32xf16, #shared, #smem, mutable> -> tensor<32x32x!tt.ptr<f16>, #blocked>
  tt.return
}
