// RUN: amdgl-opt %s --split-input-file -p tritonamdgpu-coalesce-async-copy | filecheck %s

// Two vectors a thread would leave gaps between the lanes.
// CHECK: #[[$ONE_VECTOR:.*]] = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>
#b = #ttg.blocked<{sizePerThread = [8], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!pointers = tensor<2048x!tt.ptr<f32>, #b>
!tile = !ttg.memdesc<2048xf32, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
  // CHECK-LABEL: @two_vectors
  // CHECK-NEXT: %[[POINTERS:.*]] = ttg.convert_layout %p {{.*}} #[[$ONE_VECTOR]]>
  // CHECK-NEXT: %[[MASK:.*]] = ttg.convert_layout %mask {{.*}} #[[$ONE_VECTOR]]>
  // CHECK-NEXT: ttg.async_copy_global_to_local %[[POINTERS]], %tile mask %[[MASK]] {contiguity = 4 : i32}
  tt.func @two_vectors(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile,
                       %mask: tensor<2048xi1, #b> {tt.constancy = 8 : i32}) {
    ttg.async_copy_global_to_local %p, %tile mask %mask : !pointers -> !tile
    tt.return
  }
}

// -----

// No layout makes one run of a slice's short rows, so none is taken. Pitfall 32.
#b = #ttg.blocked<{sizePerThread = [1, 2], threadsPerWarp = [4, 16], warpsPerCTA = [1, 1], order = [1, 0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!pointers = tensor<32x32x!tt.ptr<f32>, #b>
!half = !ttg.memdesc<32x32xf32, #s, #ttg.shared_memory, mutable, 32x64>
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
  // CHECK-LABEL: @short_rows
  // CHECK-NEXT: ttg.async_copy_global_to_local
  tt.func @short_rows(%p: !pointers, %half: !half) {
    ttg.async_copy_global_to_local %p, %half : !pointers -> !half
    tt.return
  }
}

// -----

// The padding leaves room for runs of 32 bits a lane only, and the lanes follow its bases. Pitfall 23.
// CHECK{LITERAL}: #ttg.linear<{register = [[256]], lane = [[1], [2], [4], [8], [16], [128]], warp = [[32], [64]], block = []}>
#b = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>
#s = #ttg.padded_shared<[64:+4] {offset = [[1], [2], [4], [8], [16], [128], [32], [64], [256]], block = []}>
#smem = #ttg.shared_memory
!pointers = tensor<512x!tt.ptr<f32>, #b>
!tile = !ttg.memdesc<512xf32, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
  // CHECK-LABEL: @padded
  // CHECK-NEXT: ttg.convert_layout
  tt.func @padded(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile) {
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    tt.return
  }
}

// -----

#b = #ttg.blocked<{sizePerThread = [8], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!pointers = tensor<1024x!tt.ptr<f32>, #b>
!tile = !ttg.memdesc<1024xf32, #s, #smem, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: @scattering_target
  // CHECK-NEXT: ttg.async_copy_global_to_local
  tt.func @scattering_target(%p: !pointers {tt.contiguity = 16 : i32, tt.divisibility = 16 : i32}, %tile: !tile) {
    ttg.async_copy_global_to_local %p, %tile : !pointers -> !tile
    tt.return
  }
}
