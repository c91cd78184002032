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

  // A negative term counts though a reshape and a harmless term follow it. Pitfall 34.
  // CHECK-LABEL: @hidden_term
  // CHECK: tt.load
  tt.func public @hidden_term(%base: !tt.ptr<f32>, %steps: tensor<1024xi32, #four>) -> tensor<1024xf32, #four> {
    %range = tt.make_range {end = 1024 : i32, start = 0 : i32} : tensor<1024xi32, #four>
    %bases = tt.splat %base : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>, #four>
    %moved = tt.addptr %bases, %steps : tensor<1024x!tt.ptr<f32>, #four>, tensor<1024xi32, #four>
    %reshaped = tt.reshape %moved : tensor<1024x!tt.ptr<f32>, #four> -> tensor<1024x!tt.ptr<f32>, #four>
    %pointers = tt.addptr %reshaped, %range : tensor<1024x!tt.ptr<f32>, #four>, tensor<1024xi32, #four>
    %0 = tt.load %pointers : tensor<1024x!tt.ptr<f32>, #four>
    tt.return %0 : tensor<1024xf32, #four>
  }

  // Small steps add up to any offset in a loop. Pitfall 34.
  // CHECK-LABEL: @advancing
  // CHECK: tt.store
  tt.func public @advancing(%base: !tt.ptr<i32>, %zero: i32, %n: i32, %one: i32) {
    %range = tt.make_range {end = 1024 : i32, start = 0 : i32} : tensor<1024xi32, #four>
    %bases = tt.splat %base : !tt.ptr<i32> -> tensor<1024x!tt.ptr<i32>, #four>
    %last = scf.for %i = %zero to %n step %one iter_args(%pointers = %bases) -> (tensor<1024x!tt.ptr<i32>, #four>) : i32 {
      %next = tt.addptr %pointers, %range : tensor<1024x!tt.ptr<i32>, #four>, tensor<1024xi32, #four>
      tt.store %next, %range : tensor<1024x!tt.ptr<i32>, #four>
      scf.yield %next : tensor<1024x!tt.ptr<i32>, #four>
    }
    tt.return
  }

  // The width that is recorded is no more than the mask allows. Pitfall 15.
  // CHECK-LABEL: @recorded_width
  // CHECK: amdg.buffer_load {{.*}}contiguity = 2
  tt.func public @recorded_width(%base: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %live: tensor<1024xi1, #four> {tt.constancy = 2 : i32}) -> tensor<1024xf32, #four> {
    %range = tt.make_range {end = 1024 : i32, start = 0 : i32} : tensor<1024xi32, #four>
    %bases = tt.splat %base : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>, #four>
    %pointers = tt.addptr %bases, %range : tensor<1024x!tt.ptr<f32>, #four>, tensor<1024xi32, #four>
    %0 = tt.load %pointers, %live : tensor<1024x!tt.ptr<f32>, #four>
    tt.return %0 : tensor<1024xf32, #four>
  }
}
