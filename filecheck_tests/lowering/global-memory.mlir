// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -t llvm | filecheck %s

#quad = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>
module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // The mask is constant over pairs only, so a vector is a pair. Pitfall 15.
  // CHECK-LABEL: @"widths"
  // CHECK: load <4 x i32>, {{.*}}, align 16, !nontemporal
  // CHECK: br i1
  // CHECK: store <2 x i32> {{.*}}, align 8
  // CHECK: br i1
  // CHECK: store <2 x i32> {{.*}}, align 8
  tt.func public @widths(%base: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32 {tt.divisibility = 2 : i32}) {
    %index = tt.make_range {end = 128 : i32, start = 0 : i32} : tensor<128xi32, #quad>
    %bases = tt.splat %base : !tt.ptr<f32> -> tensor<128x!tt.ptr<f32>, #quad>
    %pointers = tt.addptr %bases, %index : tensor<128x!tt.ptr<f32>, #quad>, tensor<128xi32, #quad>
    %bound = tt.splat %n : i32 -> tensor<128xi32, #quad>
    %inside = arith.cmpi slt, %index, %bound : tensor<128xi32, #quad>
    %0 = tt.load %pointers cacheModifier = cs : tensor<128x!tt.ptr<f32>, #quad>
    tt.store %pointers, %0, %inside : tensor<128x!tt.ptr<f32>, #quad>
    tt.return
  }

  // A masked lane's offset is beyond the buffer, and the scalar offset stays zero. Pitfall 35.
  // CHECK-LABEL: @"buffers"
  // CHECK: [[OFFSET:%v[0-9]+]] = select i1 %".2", i32 {{%v[0-9]+}}, i32 -2147483648
  // CHECK: call <2 x i32> @llvm.amdgcn.raw.ptr.buffer.load(ptr addrspace(8) {{%v[0-9]+}}, i32 [[OFFSET]], i32 0, i32 0)
  // CHECK: select i1 %".2", <2 x i32>
  // CHECK: call void @llvm.amdgcn.raw.ptr.buffer.store(<2 x i32>
  tt.func public @buffers(%base: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %go: i1) {
    %index = tt.make_range {end = 128 : i32, start = 0 : i32} : tensor<128xi32, #quad>
    %mask = tt.splat %go : i1 -> tensor<128xi1, #quad>
    %other = arith.constant dense<-0.0> : tensor<128xf16, #quad>
    %0 = amdg.buffer_load %base[%index], %mask, %other : !tt.ptr<f16> -> tensor<128xf16, #quad>
    amdg.buffer_store %0, %base[%index] : !tt.ptr<f16> -> tensor<128xf16, #quad>
    tt.return
  }
}

// -----

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // Only the first wave stores what all hold.
  // CHECK-LABEL: @"scalar_store"
  // CHECK: [[WAVE:%v[0-9]+]] = call i32 @llvm.amdgcn.wave.id()
  // CHECK: [[FIRST:%v[0-9]+]] = icmp eq i32 [[WAVE]], 0
  // CHECK: br i1 [[FIRST]]
  // CHECK: store i32
  tt.func public @scalar_store(%place: !tt.ptr<i32>, %value: i32) {
    tt.store %place, %value : !tt.ptr<i32>
    tt.return
  }
}
