// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -p allocate-shared-memory -t llvm

#by_row = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [1, 1], order = [1, 0], CGALayout = [[1, 0]]}>
#by_column = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [1, 1], order = [1, 0], CGALayout = [[0, 1]]}>
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @conversion_between_workgroups(%x: tensor<16x16xf32, #by_row>) {
    // expected-error @+1 {{moves elements between workgroups}}
    %0 = ttg.convert_layout %x : tensor<16x16xf32, #by_row> -> tensor<16x16xf32, #by_column>
    tt.return
  }
}

// -----

#by_row = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [1, 1], order = [1, 0], CGALayout = [[1, 0]]}>
#by_column = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0], CGALayout = [[0, 1]]}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @load_from_another_workgroup(%b: !ttg.memdesc<16x16xf32, #by_column, #smem>) {
    // expected-error @+1 {{cannot reach the LDS of another}}
    %0 = ttg.local_load %b : !ttg.memdesc<16x16xf32, #by_column, #smem> -> tensor<16x16xf32, #by_row>
    tt.return
  }
}

// -----

#mma = #ttg.amd_mfma<{version = 3, warpsPerCTA = [1, 1], instrShape = [16, 16, 32], isTransposed = true}>
#b = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>
#dense = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  tt.func @no_transposed_loads(%b: !ttg.memdesc<64x16xi8, #dense, #smem>) {
    // expected-error @+1 {{gfx942}}
    %0 = amdg.local_load_packed_transposed %b : !ttg.memdesc<64x16xi8, #dense, #smem> -> tensor<32x32xi8, #b>
    tt.return
  }
}
