// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -p tritonamdgpu-convert-tensor-ops | filecheck %s

#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [2, 1], order = [1, 0]}>
#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>
#batched = #ttg.padded_shared<[32:+4] {order = [2, 1, 0], shape = [1, 16, 32]}>
#one_row = #ttg.padded_shared<[32:+4] {order = [1, 0], shape = [1, 32]}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 2 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-DAG: #[[$BUFFER:.*]] = #ttg.padded_shared<[32:+4] {order = [1, 0], shape = [16, 32]}>
  // CHECK-DAG: #[[$BY_WAVE:.*]] = #ttg.blocked<{sizePerThread = [1, 16], threadsPerWarp = [32, 1], warpsPerCTA = [1, 2], order = [0, 1]}>

  // The buffer has the tensor's rank and the descriptor's padding. Pitfall 29.
  // CHECK-LABEL: @load_then_store
  tt.func public @load_then_store(%frames: !tt.tensordesc<1x16x32xf32, #batched>, %from: i32, %to: i32) {
    // CHECK: %[[IN:.*]] = ttg.local_alloc : () -> !ttg.memdesc<16x32xf32, #[[$BUFFER]],
    // CHECK: %[[SOURCE:.*]] = amdg.update_tensor_descriptor {{.*}} {clamp_bounds}
    // CHECK-NEXT: amdg.async_tdm_copy_global_to_local %[[SOURCE]] into %[[IN]] {amdgl.signed_offsets}
    // CHECK-NEXT: amdg.async_tdm_wait {num = 0 : i32}
    // CHECK-NEXT: %[[BLOCK:.*]] = ttg.local_load %[[IN]]
    %block = tt.descriptor_load %frames[%from, %from, %from] : !tt.tensordesc<1x16x32xf32, #batched> -> tensor<16x32xf32, #rows>
    // CHECK-NEXT: %[[OUT:.*]] = ttg.local_alloc %[[BLOCK]]
    // CHECK-NEXT: %[[TARGET:.*]] = amdg.update_tensor_descriptor
    // CHECK-NEXT: amdg.async_tdm_copy_local_to_global %[[TARGET]] from %[[OUT]]
    // CHECK-NEXT: amdg.async_tdm_wait {num = 0 : i32}
    tt.descriptor_store %frames[%to, %to, %to], %block : !tt.tensordesc<1x16x32xf32, #batched>, tensor<16x32xf32, #rows>
    tt.return
  }

  // All lanes of a wave get the same row indices, as many in a run as one instruction holds.
  // The column comes off the bound. Pitfall 26.
  // CHECK-LABEL: @gather_then_scatter
  tt.func public @gather_then_scatter(%table: !tt.tensordesc<1x32xf32, #one_row>, %picks: tensor<16xi16, #line>, %column: i32) {
    // CHECK: %[[PICKS:.*]] = ttg.convert_layout {{.*}} -> tensor<16xi16, #ttg.slice<{dim = 0, parent = #[[$BY_WAVE]]}>>
    // CHECK: amdg.update_tensor_descriptor {{.*}}, %column] pred = {{.*}} {clamp_bounds}
    // CHECK-NEXT: amdg.async_tdm_gather %{{.*}}[%[[PICKS]]] to {{.*}} !ttg.memdesc<16x32xf32, #[[$BUFFER]],
    %block = tt.descriptor_gather %table[%picks, %column] : (!tt.tensordesc<1x32xf32, #one_row>, tensor<16xi16, #line>, i32) -> tensor<16x32xf32, #rows>
    // CHECK: amdg.async_tdm_scatter
    // CHECK-NEXT: amdg.async_tdm_wait {num = 0 : i32}
    tt.descriptor_scatter %table[%picks, %column], %block : !tt.tensordesc<1x32xf32, #one_row>, tensor<16xi16, #line>, i32, tensor<16x32xf32, #rows>
    tt.return
  }
}

// -----

// Two workgroups split the gathered rows, which a descriptor of one row cannot say; buffer and indices do.

#halves = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [8, 4], warpsPerCTA = [1, 1], order = [1, 0], CGALayout = [[1, 0]]}>
#one_row = #ttg.padded_shared<[16:+4] {offset = [[0, 1], [0, 2], [0, 4], [0, 8]], block = [[0, 0]]}>
module attributes {"ttg.num-ctas" = 2 : i32, "ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-DAG: #[[$SPLIT:.*]] = #ttg.padded_shared<[16:+4] {offset = {{.*}}, block = {{\[\[}}8, 0]]}>
  // CHECK-DAG: #[[$BY_WAVE:.*]] = #ttg.blocked<{sizePerThread = [1, 8], {{.*}}, CGALayout = {{\[\[}}0, 1]]}>
  // CHECK-LABEL: @gather_in_a_cluster
  // CHECK: amdg.async_tdm_gather {{.*}} parent = #[[$BY_WAVE]]}>>, !ttg.memdesc<16x16xf32, #[[$SPLIT]],
  tt.func public @gather_in_a_cluster(%table: !tt.tensordesc<1x16xf32, #one_row>, %picks: tensor<16xi32, #ttg.slice<{dim = 1, parent = #halves}>>, %column: i32) {
    %block = tt.descriptor_gather %table[%picks, %column] : (!tt.tensordesc<1x16xf32, #one_row>, tensor<16xi32, #ttg.slice<{dim = 1, parent = #halves}>>, i32) -> tensor<16x16xf32, #halves>
    tt.return
  }
}

// -----

#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func public @no_encoding(%vector: !tt.tensordesc<32xf32>, %at: i32) {
    // expected-error @+1 {{run tritonamdgpu-optimize-descriptor-encoding first}}
    %block = tt.descriptor_load %vector[%at] : !tt.tensordesc<32xf32> -> tensor<32xf32, #line>
    tt.return
  }
}
