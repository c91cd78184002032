// RUN: amdgl-opt %s --arch gfx950 -t llvm | filecheck %s --check-prefixes=CHECK,OCP
// RUN: amdgl-opt %s --arch gfx942 -t llvm | filecheck %s --check-prefixes=CHECK,FNUZ

#run = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [64], warpsPerCTA = [1], order = [0]}>
#long_run = #ttg.blocked<{sizePerThread = [8], threadsPerWarp = [64], warpsPerCTA = [1], order = [0]}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 64 : i32} {
  // A clamp saturates, and no mode bit is set. Only gfx950 has this format in hardware. Pitfall 37.
  // CHECK-LABEL: @"to_e4m3"
  // CHECK-NOT: setreg
  // OCP: @llvm.minimum
  // OCP-COUNT-2: @llvm.amdgcn.cvt.pk.fp8.f32
  // CHECK-NOT: cvt.pk
  tt.func @to_e4m3(%x: tensor<256xf32, #run>) {
    %y = tt.fp_to_fp %x, rounding = rtne : tensor<256xf32, #run> -> tensor<256xf8E4M3FN, #run>
    tt.return
  }

  // CHECK-LABEL: @"from_e4m3fnuz"
  // FNUZ-COUNT-2: @llvm.amdgcn.cvt.pk.f32.fp8
  // CHECK-NOT: cvt.pk
  tt.func @from_e4m3fnuz(%x: tensor<256xf8E4M3FNUZ, #run>) {
    %y = tt.fp_to_fp %x : tensor<256xf8E4M3FNUZ, #run> -> tensor<256xf32, #run>
    tt.return
  }

  // CHECK-LABEL: @"toward_zero"
  // CHECK-COUNT-2: @llvm.amdgcn.cvt.pkrtz
  tt.func @toward_zero(%x: tensor<256xf32, #run>) {
    %y = tt.fp_to_fp %x, rounding = rtz : tensor<256xf32, #run> -> tensor<256xf16, #run>
    tt.return
  }

  // One scale serves all eight values of a thread, so gfx950 needs no multiplication.
  // CHECK-LABEL: @"scaled_fp4"
  // OCP-COUNT-4: @llvm.amdgcn.cvt.scalef32.pk.bf16.fp4
  // FNUZ-COUNT-8: fmul float
  // CHECK-NOT: fmul
  tt.func @scaled_fp4(%x: tensor<256xi8, #run>, %scale: i8) {
    %scales = tt.splat %scale : i8 -> tensor<512xi8, #long_run>
    %y = amdg.scaled_upcast_fp4 %x scale %scales {axis = 0 : i32} : tensor<256xi8, #run>, tensor<512xi8, #long_run> -> tensor<512xbf16, #long_run>
    tt.return
  }
}
