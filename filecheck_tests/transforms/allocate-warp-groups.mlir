// RUN: amdgl-opt %s -p tritongpu-allocate-warp-groups --split-input-file --verify-diagnostics | filecheck %s

// The largest partition comes first, and workers are launched in fours.
// CHECK: "ttg.total-num-warps" = 12 : i32
// CHECK: warpGroupStartIds = array<i32: 8, 4>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @two_partitions() {
  ttg.warp_specialize()
  default {
    ttg.warp_yield
  }
  partition0() num_warps(1) {
    ttg.warp_return
  }
  partition1() num_warps(4) {
    ttg.warp_return
  } : () -> ()
  tt.return
}
}

// -----

module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
tt.func @too_many() {
  // expected-error @+1 {{bring the kernel to 36 warps, but gfx1250 allows 32}}
  ttg.warp_specialize()
  default {
    ttg.warp_yield
  }
  partition0() num_warps(32) {
    ttg.warp_return
  } : () -> ()
  tt.return
}
}
