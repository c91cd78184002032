// RUN: amdgl-opt %s --tritonamdgpu-schedule-loops=num_stages=3 | filecheck %s

#b = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [16, 4], warpsPerCTA = [1, 1], order = [1, 0]}>
#mma = #ttg.amd_mfma<{version = 4, warpsPerCTA = [1, 1], instrShape = [16, 16, 16], isTransposed = true}>
!pointers = tensor<16x16x!tt.ptr<f16>, #b>
!offsets = tensor<16x16xi32, #b>
!tile = tensor<16x16xf16, #b>
!a = tensor<16x16xf16, #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 4}>>
!b = tensor<16x16xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 4}>>
!c = tensor<16x16xf32, #mma>

module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {

// An operand runs first, with the arithmetic that advances its pointers. An indirect one follows its indices.
// CHECK-LABEL: @operands
// CHECK: %direct = tt.load {{.*}}loop.stage = 0
// CHECK: %rows = tt.load {{.*}}loop.stage = 0
// CHECK: %picked = tt.addptr {{.*}}loop.stage = 1
// CHECK: %indirect = tt.load {{.*}}loop.stage = 1
// CHECK: %bias = tt.load {{.*}}loop.stage = 2
// CHECK: tt.dot {{.*}}loop.stage = 2
// CHECK: %next = tt.addptr {{.*}}loop.stage = 0
// CHECK: tt.scheduled_max_stage = 2
tt.func @operands(%first: !pointers, %table: tensor<16x16x!tt.ptr<i32>, #b>, %biases: tensor<16x16x!tt.ptr<f32>, #mma>, %stride: !offsets, %zero: !c, %from: i32, %to: i32, %step: i32) -> !c {
  %loop:2 = scf.for %at = %from to %to step %step iter_args(%sum = %zero, %current = %first) -> (!c, !pointers) : i32 {
    %direct = tt.load %current : !pointers
    %rows = tt.load %table : tensor<16x16x!tt.ptr<i32>, #b>
    %picked = tt.addptr %first, %rows : !pointers, !offsets
    %indirect = tt.load %picked : !pointers
    %bias = tt.load %biases : tensor<16x16x!tt.ptr<f32>, #mma>
    %a = ttg.convert_layout %direct : !tile -> !a
    %b = ttg.convert_layout %indirect : !tile -> !b
    %product = tt.dot %a, %b, %bias : !a * !b -> !c
    %next = tt.addptr %current, %stride : !pointers, !offsets
    scf.yield %product, %next : !c, !pointers
  }
  tt.return %loop#0 : !c
}

// The loop's own number of stages counts, and takes in loads that no dot reads.
// CHECK-LABEL: @own_stages
// CHECK: tt.load {{.*}}loop.stage = 0
// CHECK: tt.store {{.*}}loop.stage = 4
// CHECK: tt.scheduled_max_stage = 4
tt.func @own_stages(%source: !pointers {amdgl.noalias}, %result: !pointers, %from: i32, %to: i32, %step: i32) {
  scf.for %at = %from to %to step %step : i32 {
    %tile = tt.load %source : !pointers
    tt.store %result, %tile : !pointers
  } {tt.num_stages = 5 : i32}
  tt.return
}

// Each loop here is left alone: for a barrier, an assertion, a print, a volatile load, a store to the memory
// that it loads, one stage, and no dot. Pitfall 33.
// CHECK-LABEL: @left_alone
// CHECK-NOT: loop.stage
// CHECK-NOT: tt.scheduled_max_stage
// CHECK: tt.return
tt.func @left_alone(%source: !pointers {amdgl.noalias}, %result: !pointers, %stride: !offsets, %holds: i1, %from: i32, %to: i32, %step: i32) {
  scf.for %at = %from to %to step %step : i32 {
    %tile = tt.load %source : !pointers
    ttg.barrier all
    tt.store %result, %tile : !pointers
  } {tt.num_stages = 2 : i32}
  scf.for %at = %from to %to step %step : i32 {
    tt.assert %holds, "in range" : i1
    %tile = tt.load %source : !pointers
    tt.store %result, %tile : !pointers
  } {tt.num_stages = 2 : i32}
  scf.for %at = %from to %to step %step : i32 {
    %tile = tt.load %source : !pointers
    tt.print "tile" {hex = false, isSigned = array<i32: 0>} : %tile : !tile
  } {tt.num_stages = 2 : i32}
  scf.for %at = %from to %to step %step : i32 {
    %tile = tt.load %source {isVolatile = true} : !pointers
    tt.store %result, %tile : !pointers
  } {tt.num_stages = 2 : i32}
  %last = scf.for %at = %from to %to step %step iter_args(%current = %source) -> (!pointers) : i32 {
    %tile = tt.load %current : !pointers
    %next = tt.addptr %current, %stride : !pointers, !offsets
    tt.store %next, %tile : !pointers
    scf.yield %next : !pointers
  } {tt.num_stages = 2 : i32}
  scf.for %at = %from to %to step %step : i32 {
    %tile = tt.load %source : !pointers
    tt.store %result, %tile : !pointers
  } {tt.num_stages = 1 : i32}
  scf.for %at = %from to %to step %step : i32 {
    %tile = tt.load %source : !pointers
    tt.store %result, %tile : !pointers
  }
  tt.return
}

// A load cannot start before its own last result, nor before a dot that its address depends on.
// CHECK-LABEL: @dependent_addresses
// CHECK-NOT: loop.stage
// CHECK: tt.return
tt.func @dependent_addresses(%base: !pointers, %links: tensor<16x16x!tt.ptr<i32>, #b>, %start: !offsets, %b: !b, %zero: !c, %from: i32, %to: i32, %step: i32) {
  %end = scf.for %at = %from to %to step %step iter_args(%link = %start) -> (!offsets) : i32 {
    %pointers = tt.addptr %links, %link : tensor<16x16x!tt.ptr<i32>, #b>, !offsets
    %next = tt.load %pointers : tensor<16x16x!tt.ptr<i32>, #b>
    scf.yield %next : !offsets
  } {tt.num_stages = 2 : i32}
  %total = scf.for %at = %from to %to step %step iter_args(%sum = %zero) -> (!c) : i32 {
    %spread = ttg.convert_layout %sum : !c -> tensor<16x16xf32, #b>
    %offsets = arith.fptosi %spread : tensor<16x16xf32, #b> to !offsets
    %pointers = tt.addptr %base, %offsets : !pointers, !offsets
    %tile = tt.load %pointers : !pointers
    %a = ttg.convert_layout %tile : !tile -> !a
    %product = tt.dot %a, %b, %sum : !a * !b -> !c
    scf.yield %product : !c
  }
  tt.return
}
}
