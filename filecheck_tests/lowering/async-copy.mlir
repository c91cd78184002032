// RUN: amdgl-opt %s --split-input-file -t llvm | filecheck %s

#b = #ttg.blocked<{sizePerThread = [8], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!pointers = tensor<1024x!tt.ptr<f32>, #b>
!tile = !ttg.memdesc<1024xf32, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // Neighbouring vectors share their addresses, and a masked lane gets one out of range. Pitfall 3.
  // It is 0x7FFF0000, which no step carries over into low addresses.
  // CHECK-LABEL: define {{.*}}masked_load
  // CHECK-NOT:  br i1
  // CHECK:      select i1 {{.*}}, i32 2147418112
  // CHECK:      @llvm.amdgcn.global.load.async.to.lds.b128([[ADDRESSES:.*]], i32 0, i32 16)
  // CHECK-NEXT: @llvm.amdgcn.global.load.async.to.lds.b128([[ADDRESSES]], i32 16, i32 16)
  // CHECK-NOT:  async.to.lds
  tt.func @masked_load(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 32 : i32}, %tile: !tile, %flag: i1) {
    %mask = tt.splat %flag : i1 -> tensor<1024xi1, #b>
    ttg.async_copy_global_to_local %p, %tile mask %mask
        {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_normal>} : !pointers -> !tile
    tt.return
  }

  // CHECK-LABEL: define {{.*}}masked_store
  // CHECK:         br i1
  // CHECK-COUNT-2: @llvm.amdgcn.global.store.async.from.lds.b128
  // CHECK-NEXT:    br label
  tt.func @masked_store(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile, %flag: i1) {
    %mask = tt.splat %flag : i1 -> tensor<1024xi1, #b>
    amdg.async_copy_local_to_global %tile, %p mask %mask : !tile -> !pointers
    tt.return
  }

  // The younger copy goes through registers, which is settled before the wait is counted. Pitfall 5.
  // CHECK-LABEL: define {{.*}}counted_last
  // CHECK: @llvm.amdgcn.s.wait.asynccnt(i16 0)
  tt.func @counted_last(%p: !pointers, %tile: !tile, %halves: tensor<1024x!tt.ptr<f16>, #b>) {
    %narrow = ttg.local_alloc : () -> !ttg.memdesc<1024xf16, #s, #smem, mutable>
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    ttg.async_commit_group
    ttg.async_copy_global_to_local %halves, %narrow : tensor<1024x!tt.ptr<f16>, #b> -> <1024xf16, #s, #smem, mutable>
    ttg.async_commit_group
    ttg.async_wait {num = 1 : i32}
    tt.return
  }

  // Pitfall 7.
  // CHECK-LABEL: define {{.*}}clamped_wait
  // CHECK-NOT: s.waitcnt
  // CHECK:     @llvm.amdgcn.s.wait.asynccnt(i16 63)
  tt.func @clamped_wait() {
    amdg.async_wait {num_inst = 64 : i32}
    tt.return
  }
}

// -----

// Workgroups 0 and 1 load one half, and 2 and 3 the other; each issues its own request. Pitfall 18.
#b = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0], CGALayout = [[0], [1]]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0], CGALayout = [[0], [1]]}>
#smem = #ttg.shared_memory
!pointers = tensor<1024x!tt.ptr<f32>, #b>
!tile = !ttg.memdesc<1024xf32, #s, #smem, mutable>
module attributes {"ttg.num-ctas" = 4 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: define {{.*}}multicast
  // CHECK:     %[[MASK:.*]] = shl i32 3,
  // CHECK-NOT: select
  // CHECK:     @llvm.amdgcn.cluster.load.async.to.lds.b128({{.*}}, i32 %[[MASK]])
  tt.func @multicast(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile) {
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    tt.return
  }
}

// -----

#b = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [8, 8], warpsPerCTA = [1, 1], order = [1, 0]}>
#s = #ttg.swizzled_shared<{vec = 4, perPhase = 1, maxPhase = 8, order = [1, 0]}>
#smem = #ttg.shared_memory
!tile = !ttg.memdesc<8x32xf32, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
  // The swizzle moves the offsets between lanes, and the read need not await the load.
  // CHECK-LABEL: define {{.*}}swizzled
  // CHECK: %[[OFFSET:.*]] = call i32 @llvm.amdgcn.ds.bpermute
  // CHECK: @llvm.amdgcn.raw.ptr.buffer.load.lds({{.*}}, i32 16, i32 %[[OFFSET]], {{.*}} !noalias ![[ACCESSES:[0-9]+]]
  // CHECK: load <4 x float>, {{.*}} !alias.scope ![[ACCESSES]]
  tt.func @swizzled(%base: !tt.ptr<f32>, %offsets: tensor<8x32xi32, #b>, %tile: !tile, %other_tile: !tile) {
    amdg.buffer_load_to_local %base[%offsets] into %tile {contiguity = 4 : i32}
        : !tt.ptr<f32>[tensor<8x32xi32, #b>] -> !tile
    %read = ttg.local_load %other_tile : !tile -> tensor<8x32xf32, #b>
    tt.return
  }

  // These are vmcnt(17) and vmcnt(63), with the other counters left alone. Pitfall 7.
  // CHECK-LABEL: define {{.*}}vmcnt
  // CHECK:      @llvm.amdgcn.s.waitcnt(i32 20337)
  // CHECK-NEXT: @llvm.amdgcn.s.waitcnt(i32 53119)
  tt.func @vmcnt() {
    amdg.async_wait {num_inst = 17 : i32}
    amdg.async_wait {num_inst = 200 : i32}
    tt.return
  }
}
