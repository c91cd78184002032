// RUN: amdgl-opt %s -p tritonamdgpu-convert-buffer-ops | filecheck %s

#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {
  // The range is small and not negative, whatever the scalar base is.
  // CHECK-LABEL: @bounded
  // CHECK: amdg.buffer_load %moved[
  tt.func public @bounded(%base: !tt.ptr<f32>, %n: i32) -> tensor<1024xf32, #four> {
    %range = tt.make_range {end = 1024 : i32, start = 0 : i32} : tensor<1024xi32, #four>
    %moved = tt.addptr %base, %n : !tt.ptr<f32>, i32
    %bases = tt.splat %moved : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>, #four>
    %pointers = tt.addptr %bases, %range : tensor<1024x!tt.ptr<f32>, #four>, tensor<1024xi32, #four>
    %0 = tt.load %pointers : tensor<1024x!tt.ptr<f32>, #four>
    tt.return %0 : tensor<1024xf32, #four>
  }

  // The sum may be positive, but its vector term is not: all of it must go into the offset. Pitfall 34.
  // CHECK-LABEL: @negative_term
  // CHECK: amdg.buffer_load %base[
  tt.func public @negative_term(%base: !tt.ptr<f32> {tt.pointer_range = 32 : i32}, %n: i32) -> tensor<1024xf32, #four> {
    %range = tt.make_range {end = 1024 : i32, start = 0 : i32} : tensor<1024xi32, #four>
    %moved = tt.addptr %base, %n : !tt.ptr<f32>, i32
    %bases = tt.splat %moved : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>, #four>
    %half = arith.constant dense<512> : tensor<1024xi32, #four>
    %centered = arith.subi %range, %half : tensor<1024xi32, #four>
    %pointers = tt.addptr %bases, %centered : tensor<1024x!tt.ptr<f32>, #four>, tensor<1024xi32, #four>
    %0 = tt.load %pointers : tensor<1024x!tt.ptr<f32>, #four>
    tt.return %0 : tensor<1024xf32, #four>
  }

  // Without the promise, a term that may be negative keeps its pointers. Pitfall 34.
  // CHECK-LABEL: @unknown_sign
  // CHECK: tt.load
  tt.func public @unknown_sign(%base: !tt.ptr<f32>, %n: i32) -> tensor<1024xf32, #four> {
    %range = tt.make_range {end = 1024 : i32, start = 0 : i32} : tensor<1024xi32, #four>
    %moved = tt.addptr %base, %n : !tt.ptr<f32>, i32
    %bases = tt.splat %moved : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>, #four>
    %half = arith.constant dense<512> : tensor<1024xi32, #four>
    %centered = arith.subi %range, %half : tensor<1024xi32, #four>
    %pointers = tt.addptr %bases, %centered : tensor<1024x!tt.ptr<f32>, #four>, tensor<1024xi32, #four>
    %0 = tt.load %pointers : tensor<1024x!tt.ptr<f32>, #four>
    tt.return %0 : tensor<1024xf32, #four>
  }

  // These offsets fit in 31 bits as elements, but not as bytes. Pitfall 34.
  // CHECK-LABEL: @too_many_bytes
  // CHECK: tt.load
  tt.func public @too_many_bytes(%base: !tt.ptr<f32>, %n: i32) -> tensor<1024xf32, #four> {
    %range = tt.make_range {end = 1024 : i32, start = 0 : i32} : tensor<1024xi32, #four>
    %moved = tt.addptr %base, %n : !tt.ptr<f32>, i32
    %bases = tt.splat %moved : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>, #four>
    %stride = arith.constant dense<1048576> : tensor<1024xi32, #four>
    %far = arith.muli %range, %stride : tensor<1024xi32, #four>
    %pointers = tt.addptr %bases, %far : tensor<1024x!tt.ptr<f32>, #four>, tensor<1024xi32, #four>
    %0 = tt.load %pointers : tensor<1024x!tt.ptr<f32>, #four>
    tt.return %0 : tensor<1024xf32, #four>
  }
}
