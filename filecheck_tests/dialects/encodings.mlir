// RUN: amdgl-opt %s | filecheck %s
// RUN: amdgl-opt %s --print-op-generic | amdgl-opt | filecheck %s
// RUN: amdgl-opt %s --print-debuginfo | amdgl-opt | filecheck %s

// Each encoding prints as it is written, under the alias that Triton gives it.

// CHECK-DAG: #blocked = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [4, 8], warpsPerCTA = [2, 1], order = [1, 0], CGALayout = {{\[\[}}1, 0]]}>
#blocked = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [4, 8], warpsPerCTA = [2, 1], order = [1, 0], CGALayout = [[1, 0]]}>
// CHECK-DAG: #linear = #ttg.linear<{register = {{\[\[}}1]], lane = {{\[\[}}2], [4], [8], [16], [0]], warp = {{\[\[}}32]], block = []}>
#linear = #ttg.linear<{register = [[1]], lane = [[2], [4], [8], [16], [0]], warp = [[32]], block = []}>
// CHECK-DAG: #linear1 = #ttg.generic_linear<{register = {{\[\[}}0, 1]], lane = {{\[\[}}1, 0], [0, 0], [0, 0], [0, 0], [0, 0]], warp = {{\[\[}}1, 1]], block = []}>
#linear1 = #ttg.generic_linear<{register = [[0, 1]], lane = [[1, 0], [0, 0], [0, 0], [0, 0], [0, 0]], warp = [[1, 1]], block = []}>
// CHECK-DAG: #mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {register = {{\[\[}}0, 1]], warp = {{\[\[}}1, 0]]}, instrShape = [16, 16, 32]}>
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {register = [[0, 1]], warp = [[1, 0]]}, instrShape = [16, 16, 32]}>
// CHECK-DAG: #mma1 = #ttg.amd_wmma<{version = 3, isTranspose = false, ctaLayout = {warp = {{\[\[}}1, 0, 0]]}, rank = 3, instrShape = [16, 16, 32]}>
#mma1 = #ttg.amd_wmma<{version = 3, isTranspose = false, ctaLayout = {warp = [[1, 0, 0]]}, rank = 3, instrShape = [16, 16, 32]}>
// CHECK-DAG: #mma2 = #ttg.amd_mfma<{version = 4, warpsPerCTA = [2, 2], instrShape = [16, 16, 4], isTransposed = false, tilesPerWarp = [2, 1], elementBitWidth = 64}>
#mma2 = #ttg.amd_mfma<{version = 4, warpsPerCTA = [2, 2], instrShape = [16, 16, 4], isTransposed = false, tilesPerWarp = [2, 1], elementBitWidth = 64}>
// CHECK-DAG: #shared = #ttg.amd_rotating_shared<{vec = 4, perPhase = 1, maxPhase = 8, order = [0, 1]}>
#shared = #ttg.amd_rotating_shared<{vec = 4, perPhase = 1, maxPhase = 8, order = [0, 1]}>
// CHECK-DAG: #shared1 = #ttg.padded_shared<[32:+4, 128:+8] {order = [1, 0], shape = [16, 32]}>
#shared1 = #ttg.padded_shared<[32:+4, 128:+8] {order = [1, 0], shape = [16, 32]}>
// CHECK-DAG: #shared2 = #ttg.padded_shared<[2:+1] {offset = {{\[\[}}2], [1]], block = []}>
#shared2 = #ttg.padded_shared<[2:+1] {offset = [[2], [1]], block = []}>
// CHECK-DAG: #shared3 = #ttg.shared_linear<{offset = {{\[\[}}0, 1], [1, 1]]}, alignment = 16>
#shared3 = #ttg.shared_linear<{offset = [[0, 1], [1, 1]]}, alignment = 16>
// CHECK-DAG: #shared4 = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #shared1}>
#shared4 = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, partitionLayout = #shared1}>
// CHECK-DAG: #smem = #ttg.shared_memory
#smem = #ttg.shared_memory

// CHECK: tt.func private @blocked(tensor<16xf32, #ttg.slice<{dim = 1, parent = #blocked}>>)
tt.func private @blocked(tensor<16xf32, #ttg.slice<{dim = 1, parent = #blocked}>>)
// CHECK: tt.func private @linear(tensor<64xf32, #linear>, tensor<2x2xf32, #linear1>)
tt.func private @linear(tensor<64xf32, #linear>, tensor<2x2xf32, #linear1>)
// CHECK: tt.func private @wmma(tensor<32x32xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>>, tensor<2x16x16xf32, #mma1>)
tt.func private @wmma(tensor<32x32xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>>, tensor<2x16x16xf32, #mma1>)
// CHECK: tt.func private @mfma(tensor<64x32xf64, #mma2>)
tt.func private @mfma(tensor<64x32xf64, #mma2>)
// CHECK: tt.func private @rotating(!ttg.memdesc<32x32xf16, #shared, #smem>)
tt.func private @rotating(!ttg.memdesc<32x32xf16, #shared, #smem>)
// CHECK: tt.func private @padded(!ttg.memdesc<16x32xf16, #shared1, #smem>, !ttg.memdesc<4xf16, #shared2, #smem>)
tt.func private @padded(!ttg.memdesc<16x32xf16, #shared1, #smem>, !ttg.memdesc<4xf16, #shared2, #smem>)
// CHECK: tt.func private @others(!ttg.memdesc<2x2xf16, #shared3, #smem>, !ttg.memdesc<32x32xf16, #shared4, #smem>)
tt.func private @others(!ttg.memdesc<2x2xf16, #shared3, #smem>, !ttg.memdesc<32x32xf16, #shared4, #smem>)
