// RUN: amdgl-opt %s --split-input-file -p allocate-shared-memory -t llvm | filecheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [1, 1], order = [1, 0]}>
#padded = #ttg.padded_shared<[32:+8] {order = [1, 0], shape = [16, 32]}>
#pairs = #ttg.swizzled_shared<{vec = 2, perPhase = 1, maxPhase = 4, order = [1, 0]}>
#dense = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #dense}>
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = []}, instrShape = [16, 16, 32]}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // A row takes 80 bytes with its padding, so a stage takes 1280, and row 8 is an immediate of 640.
  // CHECK-LABEL: define {{.*}}padding_reaches_stages_and_immediates
  // CHECK: mul i32 {{.*}}, 1280
  // CHECK: getelementptr i8, {{.*}}, i32 640
  // CHECK-COUNT-2: load <8 x half>, {{.*}}, align 16
  // CHECK-NOT: load
  // CHECK: ret
  tt.func @padding_reaches_stages_and_immediates(%stage: i32) {
    %0 = ttg.local_alloc : () -> !ttg.memdesc<2x16x32xf16, #padded, #smem, mutable>
    %1 = ttg.memdesc_index %0[%stage] : !ttg.memdesc<2x16x32xf16, #padded, #smem, mutable> -> !ttg.memdesc<16x32xf16, #padded, #smem, mutable>
    %2 = ttg.local_load %1 : !ttg.memdesc<16x32xf16, #padded, #smem, mutable> -> tensor<16x32xf16, #rows>
    tt.return
  }

  // CHECK-LABEL: define {{.*}}a_slice_is_an_immediate
  // CHECK: getelementptr i8, {{.*}}, i32 640
  // CHECK: store <8 x half>
  tt.func @a_slice_is_an_immediate(%x: tensor<8x32xf16, #rows>, %b: !ttg.memdesc<16x32xf16, #padded, #smem, mutable>) {
    %1 = ttg.memdesc_subslice %b[8, 0] : !ttg.memdesc<16x32xf16, #padded, #smem, mutable> -> !ttg.memdesc<8x32xf16, #padded, #smem, mutable, 16x32>
    ttg.local_store %x, %1 : tensor<8x32xf16, #rows> -> !ttg.memdesc<8x32xf16, #padded, #smem, mutable, 16x32>
    tt.return
  }

  // CHECK-LABEL: define {{.*}}the_swizzle_limits_the_width
  // CHECK-COUNT-4: store <2 x half>
  // CHECK-NOT: store
  // CHECK: ret
  tt.func @the_swizzle_limits_the_width(%x: tensor<8x32xf16, #rows>) {
    %0 = ttg.local_alloc %x : (tensor<8x32xf16, #rows>) -> !ttg.memdesc<8x32xf16, #pairs, #smem>
    tt.return
  }

  // CHECK-LABEL: define {{.*}}operand_b_is_loaded_transposed
  // CHECK-COUNT-2: call <8 x i16> @llvm.amdgcn.ds.load.tr16.b128
  // CHECK-NOT: load
  // CHECK: ret
  tt.func @operand_b_is_loaded_transposed(%b: !ttg.memdesc<32x16xf16, #dense, #smem>) {
    %0 = ttg.local_load %b : !ttg.memdesc<32x16xf16, #dense, #smem> -> tensor<32x16xf16, #b>
    tt.return
  }

  // Rows 0 to 3 are in one partition and rows 4 to 7 in the other, so lanes choose their base.
  // CHECK-LABEL: define {{.*}}lanes_choose_a_partition
  // CHECK: select i1
  // CHECK: load <8 x half>
  tt.func @lanes_choose_a_partition(%b: !ttg.memdesc<8x32xf16, #split, #smem>) {
    %0 = ttg.local_load %b : !ttg.memdesc<8x32xf16, #split, #smem> -> tensor<8x32xf16, #rows>
    tt.return
  }
}
