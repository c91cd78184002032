// RUN: amdgl-opt %s --split-input-file --tritonamdgpu-schedule-loops=num_stages=3 --tritonamdgpu-pipeline --canonicalize | filecheck %s
// RUN: amdgl-opt %s --split-input-file --tritonamdgpu-schedule-loops=num_stages=3 --tritonamdgpu-pipeline=use_async_copy=false --canonicalize | filecheck %s --check-prefix=REGISTERS

#b = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [16, 4], warpsPerCTA = [1, 1], order = [1, 0]}>
#mma = #ttg.amd_mfma<{version = 4, warpsPerCTA = [1, 1], instrShape = [16, 16, 32], isTransposed = true}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#t = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
!pointers = tensor<32x32x!tt.ptr<f16>, #b>
!tile = tensor<32x32xf16, #b>
!a = tensor<32x32xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>>
!b = tensor<32x32xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>>
!c = tensor<32x32xf32, #mma>

module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {

// A copy has a buffer for each stage, and a load through registers one fewer. Pitfall 30.
// The prologue's copies are masked by the trip count, and all keep their `other`. Pitfall 33.
// CHECK-LABEL: @ring
// CHECK: ttg.local_alloc : () -> !ttg.memdesc<3x32x32xf16
// CHECK: arith.andi {{.*}} : tensor<32x32xi1
// CHECK-NEXT: ttg.async_copy_global_to_local {{.*}} mask %{{[0-9]+}} other
// CHECK: arith.andi {{.*}} : tensor<32x32xi1
// CHECK-NEXT: ttg.async_copy_global_to_local {{.*}} mask %{{[0-9]+}} other
// CHECK: scf.for
// CHECK-NEXT: ttg.async_wait
// CHECK: ttg.async_copy_global_to_local {{.*}} mask %{{[0-9]+}} other
// CHECK-NEXT: ttg.async_commit_group
// CHECK-NEXT: ttg.local_load {{.*}}opIdx = 0
// CHECK-NEXT: tt.dot
// CHECK-NEXT: scf.yield
// CHECK: ttg.async_wait
// CHECK: scf.if
// CHECK-NEXT: tt.dot
// CHECK: ttg.async_wait
// CHECK: scf.if
// CHECK-NEXT: tt.dot
// CHECK: ttg.local_dealloc
// REGISTERS-LABEL: @ring
// REGISTERS: ttg.local_alloc : () -> !ttg.memdesc<2x32x32xf16
// REGISTERS: scf.for
// REGISTERS: tt.load %source, %live, %fill
// REGISTERS: ttg.local_load
// REGISTERS-NEXT: tt.dot
// REGISTERS-NEXT: ttg.local_store
// REGISTERS-NEXT: scf.yield
tt.func @ring(%source: !pointers {tt.contiguity = dense<[1, 32]> : tensor<2xi32>, tt.divisibility = dense<16> : tensor<2xi32>}, %live: tensor<32x32xi1, #b> {tt.constancy = dense<16> : tensor<2xi32>}, %fill: !tile, %b: !b, %zero: !c, %from: i32, %to: i32, %step: i32) -> !c {
  %total = scf.for %at = %from to %to step %step iter_args(%sum = %zero) -> (!c) : i32 {
    %tile = tt.load %source, %live, %fill : !pointers
    %a = ttg.convert_layout %tile : !tile -> !a
    %product = tt.dot %a, %b, %sum : !a * !b -> !c
    scf.yield %product : !c
  }
  tt.return %total : !c
}

// A buffer that the loop fills only to read it back gives way to the ring.
// CHECK-LABEL: @own_buffer
// CHECK: ttg.local_alloc : () -> !ttg.memdesc<3x32x32xf16
// CHECK-NOT: ttg.local_alloc
// CHECK: scf.for
// CHECK: ttg.async_copy_global_to_local
// CHECK-NOT: ttg.local_alloc
// CHECK: tt.trans
// CHECK: scf.yield
tt.func @own_buffer(%source: !pointers {tt.contiguity = dense<[1, 32]> : tensor<2xi32>, tt.divisibility = dense<16> : tensor<2xi32>}, %a: !a, %zero: !c, %from: i32, %to: i32, %step: i32) -> !c {
  %total = scf.for %at = %from to %to step %step iter_args(%sum = %zero) -> (!c) : i32 {
    %tile = tt.load %source : !pointers
    %buffer = ttg.local_alloc %tile : (!tile) -> !ttg.memdesc<32x32xf16, #s, #ttg.shared_memory>
    %turned = ttg.memdesc_trans %buffer {order = array<i32: 1, 0>} : !ttg.memdesc<32x32xf16, #s, #ttg.shared_memory> -> !ttg.memdesc<32x32xf16, #t, #ttg.shared_memory>
    %b = ttg.local_load %turned : !ttg.memdesc<32x32xf16, #t, #ttg.shared_memory> -> !b
    %product = tt.dot %a, %b, %sum : !a * !b -> !c
    scf.yield %product : !c
  }
  tt.return %total : !c
}

// No copy moves as little as the 16 bits that these pointers allow. Pitfall 32.
// CHECK-LABEL: @too_narrow
// CHECK-NOT: ttg.async_copy_global_to_local
// CHECK: ttg.local_alloc : () -> !ttg.memdesc<2x32x32xf16
// CHECK-NOT: ttg.async_copy_global_to_local
// CHECK: tt.return
tt.func @too_narrow(%source: !pointers, %b: !b, %zero: !c, %from: i32, %to: i32, %step: i32) -> !c {
  %total = scf.for %at = %from to %to step %step iter_args(%sum = %zero) -> (!c) : i32 {
    %tile = tt.load %source : !pointers
    %a = ttg.convert_layout %tile : !tile -> !a
    %product = tt.dot %a, %b, %sum : !a * !b -> !c
    scf.yield %product : !c
  }
  tt.return %total : !c
}

// Nor as little as this mask allows, which may change at each element. Pitfall 15.
// CHECK-LABEL: @ragged_mask
// CHECK-NOT: ttg.async_copy_global_to_local
// CHECK: ttg.local_store
// CHECK-NOT: ttg.async_copy_global_to_local
// CHECK: tt.return
tt.func @ragged_mask(%source: !pointers {tt.contiguity = dense<[1, 32]> : tensor<2xi32>, tt.divisibility = dense<16> : tensor<2xi32>}, %live: tensor<32x32xi1, #b>, %b: !b, %zero: !c, %from: i32, %to: i32, %step: i32) -> !c {
  %total = scf.for %at = %from to %to step %step iter_args(%sum = %zero) -> (!c) : i32 {
    %tile = tt.load %source, %live : !pointers
    %a = ttg.convert_layout %tile : !tile -> !a
    %product = tt.dot %a, %b, %sum : !a * !b -> !c
    scf.yield %product : !c
  }
  tt.return %total : !c
}
}

// -----

// A thread's registers run down the columns, but the lanes, and so memory, run along the rows. Pitfall 31.
// CHECK: #shared = #ttg.swizzled_shared<{{.*}}order = [1, 0]
// CHECK-LABEL: @one_element_a_lane
// CHECK: ttg.async_copy_global_to_local {{.*}} -> <32x64xf32, #shared,
#b = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [1, 64], warpsPerCTA = [2, 1], order = [1, 0]}>
#mma = #ttg.amd_mfma<{version = 4, warpsPerCTA = [2, 1], instrShape = [16, 16, 4], isTransposed = true}>
!a = tensor<32x64xf32, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
!b = tensor<64x32xf32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 1}>>
!c = tensor<32x32xf32, #mma>

module attributes {"ttg.num-warps" = 2 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
tt.func @one_element_a_lane(%source: tensor<32x64x!tt.ptr<f32>, #b>, %b: !b, %zero: !c, %from: i32, %to: i32, %step: i32) -> !c {
  %total = scf.for %at = %from to %to step %step iter_args(%sum = %zero) -> (!c) : i32 {
    %tile = tt.load %source : tensor<32x64x!tt.ptr<f32>, #b>
    %a = ttg.convert_layout %tile : tensor<32x64xf32, #b> -> !a
    %product = tt.dot %a, %b, %sum : !a * !b -> !c
    scf.yield %product : !c
  }
  tt.return %total : !c
}
}

// -----

// Where nothing is known of the addresses, lanes that run down the columns decide. Pitfall 31.
// CHECK: #shared = #ttg.swizzled_shared<{{.*}}order = [0, 1]
// CHECK-LABEL: @lanes_down_the_columns
// CHECK: ttg.async_copy_global_to_local {{.*}} -> <64x32xf32, #shared,
#b = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [64, 1], warpsPerCTA = [1, 1], order = [0, 1]}>
#mma = #ttg.amd_mfma<{version = 4, warpsPerCTA = [1, 1], instrShape = [16, 16, 4], isTransposed = true}>
!a = tensor<64x32xf32, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>>
!b = tensor<32x32xf32, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 1}>>
!c = tensor<64x32xf32, #mma>

module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
tt.func @lanes_down_the_columns(%source: tensor<64x32x!tt.ptr<f32>, #b>, %b: !b, %zero: !c, %from: i32, %to: i32, %step: i32) -> !c {
  %total = scf.for %at = %from to %to step %step iter_args(%sum = %zero) -> (!c) : i32 {
    %tile = tt.load %source : tensor<64x32x!tt.ptr<f32>, #b>
    %a = ttg.convert_layout %tile : tensor<64x32xf32, #b> -> !a
    %product = tt.dot %a, %b, %sum : !a * !b -> !c
    scf.yield %product : !c
  }
  tt.return %total : !c
}
}

// -----

// What is known of the addresses outranks the layout's order. Pitfall 31.
// CHECK: #shared = #ttg.swizzled_shared<{{.*}}order = [0, 1]
// CHECK-LABEL: @column_major
// CHECK: ttg.async_copy_global_to_local {{.*}} -> <32x32xf32, #shared,
#b = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [2, 32], warpsPerCTA = [1, 1], order = [1, 0]}>
#small = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [16, 4], warpsPerCTA = [1, 1], order = [1, 0]}>
#mma = #ttg.amd_mfma<{version = 4, warpsPerCTA = [1, 1], instrShape = [16, 16, 4], isTransposed = true}>
#a = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 1}>
#second = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 1}>
!c = tensor<32x32xf32, #mma>

module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
tt.func @column_major(%source: tensor<32x32x!tt.ptr<f32>, #b> {tt.contiguity = dense<[32, 1]> : tensor<2xi32>}, %b: tensor<32x32xf32, #second>, %zero: !c, %from: i32, %to: i32, %step: i32) -> !c {
  %total = scf.for %at = %from to %to step %step iter_args(%sum = %zero) -> (!c) : i32 {
    %tile = tt.load %source : tensor<32x32x!tt.ptr<f32>, #b>
    %a = ttg.convert_layout %tile : tensor<32x32xf32, #b> -> tensor<32x32xf32, #a>
    %product = tt.dot %a, %b, %sum : tensor<32x32xf32, #a> * tensor<32x32xf32, #second> -> !c
    scf.yield %product : !c
  }
  tt.return %total : !c
}

// A tile with fewer elements than a wave has lanes, and fewer rows than the instruction. Pitfall 32.
// CHECK-LABEL: @smaller_than_a_wave
// CHECK-NOT: ttg.async_copy_global_to_local
// CHECK: ttg.local_store
// CHECK-NOT: ttg.async_copy_global_to_local
// CHECK: tt.return
tt.func @smaller_than_a_wave(%source: tensor<8x4x!tt.ptr<f32>, #small>, %b: tensor<4x16xf32, #second>, %zero: tensor<8x16xf32, #mma>, %from: i32, %to: i32, %step: i32) -> tensor<8x16xf32, #mma> {
  %total = scf.for %at = %from to %to step %step iter_args(%sum = %zero) -> (tensor<8x16xf32, #mma>) : i32 {
    %tile = tt.load %source : tensor<8x4x!tt.ptr<f32>, #small>
    %a = ttg.convert_layout %tile : tensor<8x4xf32, #small> -> tensor<8x4xf32, #a>
    %product = tt.dot %a, %b, %sum : tensor<8x4xf32, #a> * tensor<4x16xf32, #second> -> tensor<8x16xf32, #mma>
    scf.yield %product : tensor<8x16xf32, #mma>
  }
  tt.return %total : tensor<8x16xf32, #mma>
}
}

// -----

// From three stages on, an operand that TDM brings leaves LDS an iteration early, which frees its buffer.
// The store is awaited in the next iteration. The trip count switches the prologue's copies off. Pitfall 33.
// CHECK-LABEL: @descriptors
// CHECK: ttg.local_alloc : () -> !ttg.memdesc<2x32x32xf16
// CHECK: %[[RUNS:.+]] = arith.{{select|extui}}
// CHECK: amdg.update_tensor_descriptor {{.*}} pred = %[[RUNS]]
// CHECK: scf.for
// CHECK-NEXT: tt.dot
// CHECK-NEXT: amdg.async_tdm_wait
// CHECK-NEXT: ttg.local_store
// CHECK: %[[STORED:.+]] = amdg.async_tdm_copy_local_to_global
// CHECK: amdg.async_tdm_wait
// CHECK: amdg.async_tdm_copy_global_to_local
// CHECK-NEXT: ttg.local_load {{.*}}opIdx = 0
// CHECK-NEXT: scf.yield {{.*}}, %[[STORED]] :
#b = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [1, 1], order = [1, 0]}>
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = []}, instrShape = [16, 16, 32]}>
#s = #ttg.padded_shared<[32:+8] {order = [1, 0], shape = [32, 32]}>
!a = tensor<32x32xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>>
!b = tensor<32x32xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>>
!c = tensor<32x32xf32, #mma>

module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @descriptors(%source: !tt.tensordesc<32x32xf16, #s> {amdgl.noalias}, %result: !tt.tensordesc<32x32xf32, #s>, %b: !b, %zero: !c, %from: i32, %to: i32, %step: i32) {
  scf.for %at = %from to %to step %step : i32 {
    %tile = tt.descriptor_load %source[%at, %from] : !tt.tensordesc<32x32xf16, #s> -> tensor<32x32xf16, #b>
    %a = ttg.convert_layout %tile : tensor<32x32xf16, #b> -> !a
    %product = tt.dot %a, %b, %zero : !a * !b -> !c
    tt.descriptor_store %result[%at, %from], %product : !tt.tensordesc<32x32xf32, #s>, !c
  }
  tt.return
}
}
