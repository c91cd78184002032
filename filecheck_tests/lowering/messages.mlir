// RUN: amdgl-opt %s -t llvm | filecheck %s

module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: @"checked"
  // CHECK: br i1
  // CHECK: store volatile <4 x i32> {{.*}}, ptr addrspace(3)
  // CHECK-NEXT: call void @llvm.trap()
  // CHECK: store volatile <4 x i32>
  tt.func public @checked(%fine: i1, %n: i32) {
    tt.assert %fine, "not fine" : i1
    tt.print "n: " {hex = false, isSigned = array<i32: 1>} : %n : i32
    tt.return
  }
}
