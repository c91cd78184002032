// RUN: amdgl-opt %s --split-input-file -p tritonamdgpu-optimize-descriptor-encoding | filecheck %s

// Operand A is read along its rows, and B by transposed loads, which need twice the padding.

#a = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>
#b = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#wmma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[1, 0], [2, 0]]}, instrShape = [16, 16, 32]}>
#left = #ttg.dot_op<{opIdx = 0, parent = #wmma, kWidth = 8}>
#right = #ttg.dot_op<{opIdx = 1, parent = #wmma, kWidth = 8}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-DAG: #[[$A:.*]] = #ttg.padded_shared<[128:+8] {order = [1, 0], shape = [512, 32]}>
  // CHECK-DAG: #[[$B:.*]] = #ttg.padded_shared<[128:+16] {order = [1, 0], shape = [32, 64]}>
  // CHECK-DAG: #[[$BY_ROW:.*]] = #ttg.padded_shared<[32:+8] {order = [1, 0], shape = [512, 32]}>
  // CHECK-LABEL: @gemm
  // CHECK-SAME: !tt.tensordesc<512x32xf16, #[[$A]]>
  // CHECK-SAME: !tt.tensordesc<32x64xf16, #[[$B]]>
  tt.func public @gemm(%a: !tt.tensordesc<512x32xf16>, %b: !tt.tensordesc<32x64xf16>, %at: i32) {
    %zero = arith.constant dense<0.0> : tensor<512x64xf32, #wmma>
    %x = tt.descriptor_load %a[%at, %at] : !tt.tensordesc<512x32xf16> -> tensor<512x32xf16, #a>
    %y = tt.descriptor_load %b[%at, %at] : !tt.tensordesc<32x64xf16> -> tensor<32x64xf16, #b>
    %left = ttg.convert_layout %x : tensor<512x32xf16, #a> -> tensor<512x32xf16, #left>
    %right = ttg.convert_layout %y : tensor<32x64xf16, #b> -> tensor<32x64xf16, #right>
    %sum = tt.dot %left, %right, %zero : tensor<512x32xf16, #left> * tensor<32x64xf16, #right> -> tensor<512x64xf32, #wmma>
    tt.return
  }

  // A descriptor that is also stored through is padded after each row, whatever the dot prefers. Pitfall 28.
  // CHECK-LABEL: @operand_that_is_stored
  // CHECK-SAME: !tt.tensordesc<512x32xf16, #[[$BY_ROW]]>
  tt.func public @operand_that_is_stored(%a: !tt.tensordesc<512x32xf16>, %at: i32, %new: tensor<512x32xf16, #a>) {
    %x = tt.descriptor_load %a[%at, %at] : !tt.tensordesc<512x32xf16> -> tensor<512x32xf16, #a>
    %left = ttg.convert_layout %x : tensor<512x32xf16, #a> -> tensor<512x32xf16, #left>
    tt.descriptor_store %a[%at, %at], %new : !tt.tensordesc<512x32xf16>, tensor<512x32xf16, #a>
    tt.return
  }
}

// -----

// The buffer that one load fills decides for every descriptor that can become that load's.

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [2, 1], order = [1, 0]}>
#wanted = #ttg.padded_shared<[64:+2] {order = [1, 0], shape = [16, 32]}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 2 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK: #[[$WANTED:.*]] = #ttg.padded_shared<[64:+2] {order = [1, 0], shape = [16, 32]}>
  // CHECK-LABEL: @choose
  // CHECK-SAME: -> !tt.tensordesc<16x32xf32, #[[$WANTED]]>
  tt.func private @choose(%which: i1, %first: !tt.tensordesc<16x32xf32>, %second: !tt.tensordesc<16x32xf32>) -> !tt.tensordesc<16x32xf32> {
    // CHECK: arith.select {{.*}} !tt.tensordesc<16x32xf32, #[[$WANTED]]>
    %chosen = arith.select %which, %first, %second : !tt.tensordesc<16x32xf32>
    tt.return %chosen : !tt.tensordesc<16x32xf32>
  }

  // CHECK-LABEL: @through_while
  // CHECK-COUNT-2: !tt.tensordesc<16x32xf32, #[[$WANTED]]>
  tt.func public @through_while(%start: !tt.tensordesc<16x32xf32>, %other: !tt.tensordesc<16x32xf32>, %more: i1, %at: i32) {
    // CHECK: scf.while {{.*}} -> (i32, !tt.tensordesc<16x32xf32, #[[$WANTED]]>)
    %last:2 = scf.while (%current = %start) : (!tt.tensordesc<16x32xf32>) -> (i32, !tt.tensordesc<16x32xf32>) {
      scf.condition(%more) %at, %current : i32, !tt.tensordesc<16x32xf32>
    } do {
    ^bb0(%row: i32, %current: !tt.tensordesc<16x32xf32>):
      %next = tt.call @choose(%more, %current, %other) : (i1, !tt.tensordesc<16x32xf32>, !tt.tensordesc<16x32xf32>) -> !tt.tensordesc<16x32xf32>
      scf.yield %next : !tt.tensordesc<16x32xf32>
    }
    // CHECK: tt.descriptor_load {{.*}} : !tt.tensordesc<16x32xf32, #[[$WANTED]]>
    %block = tt.descriptor_load %last#1[%at, %at] : !tt.tensordesc<16x32xf32> -> tensor<16x32xf32, #rows>
    %buffer = ttg.local_alloc %block : (tensor<16x32xf32, #rows>) -> !ttg.memdesc<16x32xf32, #wanted, #ttg.shared_memory>
    tt.return
  }
}

// -----

// Two workgroups split the columns. The split and the padding both survive the descriptor's extra dimension.

#halves = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [2, 1], order = [1, 0], CGALayout = [[0, 1]]}>
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 2 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK: #[[$SPLIT:.*]] = #ttg.padded_shared<[32:+8] {offset = {{.*}}[0, 8, 0]], block = {{\[\[}}0, 0, 32]]}>
  // CHECK-LABEL: @refit_to_rank
  // CHECK-SAME: !tt.tensordesc<1x16x64xbf16, #[[$SPLIT]]>
  tt.func public @refit_to_rank(%batch: !tt.tensordesc<1x16x64xbf16>, %at: i32) {
    %block = tt.descriptor_load %batch[%at, %at, %at] : !tt.tensordesc<1x16x64xbf16> -> tensor<16x64xbf16, #halves>
    tt.return
  }
}

// -----

// The older spelling of the type is read too. Rows too long or too short for the pad fields get no padding.
// Pitfall 24.

#flat = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 1], order = [1, 0]}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK: #[[$PLAIN:.*]] = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
  // CHECK-LABEL: @older_spelling
  // CHECK-SAME: !tt.tensordesc<8x512xf32, #[[$PLAIN]]>
  // CHECK-SAME: !tt.tensordesc<8x4xi8, #[[$PLAIN]]>
  tt.func public @older_spelling(%long: !tt.tensordesc<tensor<8x512xf32>>, %short: !tt.tensordesc<tensor<8x4xi8>>, %at: i32) {
    %x = tt.descriptor_load %long[%at, %at] : !tt.tensordesc<tensor<8x512xf32>> -> tensor<8x512xf32, #flat>
    %y = tt.descriptor_load %short[%at, %at] : !tt.tensordesc<tensor<8x4xi8>> -> tensor<8x4xi8, #flat>
    tt.return
  }
}
