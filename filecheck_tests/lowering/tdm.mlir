// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -t llvm | filecheck %s

#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#padded = #ttg.padded_shared<[32:+8] {order = [1, 0], shape = [16, 32]}>
#cube = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [2, 1, 0]}>
#pieces = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 2, partitionDim = 0, partitionLayout = #plain}>
#rows = #ttg.slice<{dim = 1, parent = #ttg.blocked<{sizePerThread = [16, 1], threadsPerWarp = [1, 32], warpsPerCTA = [1, 1], order = [1, 0]}>}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // Word 0 is 0x06D10000: two-byte elements, and 4 dwords of padding after every 16.
  // CHECK-LABEL: define {{.*}}padded_load
  // CHECK: call void @llvm.amdgcn.tensor.load.to.lds.d2({{.*}}, <8 x i32> <i32 114360320, i32 6553600, i32 655360, i32 2097152, i32 16, i32 128, i32 0, i32 0>, i32 0)
  // CHECK: call void @llvm.amdgcn.s.wait.tensorcnt(i16 0)
  tt.func public @padded_load(%base: !tt.ptr<f16>) {
    %rows = arith.constant 10 : i32
    %columns = arith.constant 100 : i32
    %pitch = arith.constant 128 : i64
    %one = arith.constant 1 : i64
    %matrix = tt.make_tensor_descriptor %base, [%rows, %columns], [%pitch, %one] : <f16>, <16x32xf16, #padded>
    %buffer = ttg.local_alloc : () -> !ttg.memdesc<16x32xf16, #padded, #smem, mutable>
    %0 = amdg.async_tdm_copy_global_to_local %matrix into %buffer : !tt.tensordesc<16x32xf16, #padded> -> !ttg.memdesc<16x32xf16, #padded, #smem, mutable>
    %1 = amdg.async_tdm_wait {num = 0 : i32}
    tt.return
  }

  // A third dimension takes all four groups.
  // CHECK-LABEL: define {{.*}}store_3d
  // CHECK: call void @llvm.amdgcn.tensor.store.from.lds(<4 x i32> {{.*}}, <8 x i32> {{.*}}, <4 x i32> {{.*}}, <4 x i32> {{.*}}, i32 0)
  tt.func public @store_3d(%frames: !tt.tensordesc<2x4x8xf32, #cube>, %buffer: !ttg.memdesc<2x4x8xf32, #cube, #smem, mutable>) {
    %0 = amdg.async_tdm_copy_local_to_global %frames from %buffer : !ttg.memdesc<2x4x8xf32, #cube, #smem, mutable> -> !tt.tensordesc<2x4x8xf32, #cube>
    tt.return
  }

  // One wave moves four pieces with four instructions, and the wait counts them all. Pitfall 1.
  // CHECK-LABEL: define {{.*}}partitioned
  // CHECK-COUNT-4: call void @llvm.amdgcn.tensor.load.to.lds.d2
  // CHECK-NOT: @llvm.amdgcn.tensor
  // CHECK: call void @llvm.amdgcn.s.wait.tensorcnt(i16 4)
  tt.func public @partitioned(%matrix: !tt.tensordesc<16x32xf16, #pieces>, %buffer: !ttg.memdesc<16x32xf16, #pieces, #smem, mutable>) {
    %0 = amdg.async_tdm_copy_global_to_local %matrix into %buffer : !tt.tensordesc<16x32xf16, #pieces> -> !ttg.memdesc<16x32xf16, #pieces, #smem, mutable>
    %1 = amdg.async_tdm_wait {num = 1 : i32}
    tt.return
  }

  // Sixteen 32-bit indices take two instructions, in either direction. Pitfall 1.
  // CHECK-LABEL: define {{.*}}gather
  // CHECK-COUNT-2: call void @llvm.amdgcn.tensor.load.to.lds(
  // CHECK-NOT: @llvm.amdgcn.tensor
  // CHECK: call void @llvm.amdgcn.s.wait.tensorcnt(i16 2)
  // CHECK-COUNT-2: call void @llvm.amdgcn.tensor.store.from.lds(
  // CHECK-NOT: @llvm.amdgcn.tensor
  // CHECK: call void @llvm.amdgcn.s.wait.tensorcnt(i16 4)
  tt.func public @gather(%table: !tt.tensordesc<16x32xf16, #plain>, %picks: tensor<16xi32, #rows>, %buffer: !ttg.memdesc<16x32xf16, #plain, #smem, mutable>) {
    %0 = amdg.async_tdm_gather %table[%picks] to %buffer : tensor<16xi32, #rows>, !ttg.memdesc<16x32xf16, #plain, #smem, mutable> -> !tt.tensordesc<16x32xf16, #plain>
    %1 = amdg.async_tdm_wait {num = 1 : i32}
    %2 = amdg.async_tdm_scatter %table[%picks] from %buffer : tensor<16xi32, #rows>, !ttg.memdesc<16x32xf16, #plain, #smem, mutable> -> !tt.tensordesc<16x32xf16, #plain>
    %3 = amdg.async_tdm_wait {num = 2 : i32}
    tt.return
  }

  // Pitfall 7.
  // CHECK-LABEL: define {{.*}}clamped_wait
  // CHECK: call void @llvm.amdgcn.s.wait.tensorcnt(i16 63)
  tt.func public @clamped_wait() {
    %0 = amdg.async_tdm_intrinsic_wait {count = 64 : i32}
    tt.return
  }

  // Only a prefetch that is not speculative checks the bounds.
  // CHECK-LABEL: define {{.*}}prefetch
  // CHECK-NOT: icmp ult
  // CHECK: call void @llvm.amdgcn.global.prefetch({{.*}}, i32 8)
  // CHECK-COUNT-2: icmp ult
  // CHECK: call void @llvm.amdgcn.global.prefetch({{.*}}, i32 9)
  tt.func public @prefetch(%matrix: !tt.tensordesc<16x32xf16, #plain>, %at: i32, %wanted: i1) {
    amdg.tdm_prefetch %matrix[%at, %at], %wanted, speculative = true : !tt.tensordesc<16x32xf16, #plain>
    amdg.tdm_prefetch %matrix[%at, %at], %wanted, speculative = false : !tt.tensordesc<16x32xf16, #plain>
    tt.return
  }
}

// -----

// Bit 0 of the workgroup's number picks a half, so workgroups 0 and 2 share one, and 1 and 3 the other.

#halves = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0], CGALayout = [[1, 0], [0, 0]]}>
module attributes {"ttg.num-ctas" = 4 : i32, "ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: define {{.*}}multicast
  // CHECK: %[[WORKGROUP:.*]] = call i32 @llvm.amdgcn.cluster.workgroup.id.x()
  // CHECK: %[[HALF:.*]] = and i32 %[[WORKGROUP]], 1
  // CHECK: shl i32 5, %[[HALF]]
  tt.func public @multicast(%matrix: !tt.tensordesc<16x32xf16, #halves>, %buffer: !ttg.memdesc<16x32xf16, #halves, #ttg.shared_memory, mutable>) {
    %0 = amdg.async_tdm_copy_global_to_local %matrix into %buffer : !tt.tensordesc<16x32xf16, #halves> -> !ttg.memdesc<16x32xf16, #halves, #ttg.shared_memory, mutable>
    tt.return
  }
}
