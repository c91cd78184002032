// RUN: amdgl-opt %s --split-input-file --verify-diagnostics -t llvm | filecheck %s

module attributes {"ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: @"counted_loop"
  // CHECK: [[ENTER:%v[0-9]+]] = icmp slt i32 0, %".1"
  // CHECK-NEXT: br i1 [[ENTER]], label %"loop", label %"after"
  // CHECK: loop:
  // CHECK-NEXT: [[I:%v[0-9]+]] = phi i32 [0, %"entry"]
  // CHECK: [[AGAIN:%v[0-9]+]] = icmp slt i32 {{%v[0-9]+}}, %".1"
  // CHECK-NEXT: br i1 [[AGAIN]], label %"loop", label %"after"
  tt.func private @counted_loop(%n: i32, %x: f32) -> f32 {
    %c0 = arith.constant 0 : i32
    %c2 = arith.constant 2 : i32
    %0 = scf.for %i = %c0 to %n step %c2 iter_args(%power = %x) -> (f32) : i32 {
      %1 = arith.mulf %power, %x : f32
      scf.yield %1 : f32
    }
    tt.return %0 : f32
  }

  // The select repeats the choice of the if.
  // CHECK-LABEL: @"guarded_epilogue"
  // CHECK: phi float
  // CHECK-NOT: select
  // CHECK: ret
  tt.func private @guarded_epilogue(%go: i1, %x: f32) -> f32 {
    %0 = scf.if %go -> (f32) {
      %1 = arith.negf %x : f32
      scf.yield %1 : f32
    } else {
      scf.yield %x : f32
    }
    %2 = arith.select %go, %0, %x : f32
    tt.return %2 : f32
  }

  // CHECK-LABEL: @"one_successor_twice"
  // CHECK: select i1 %".1", i32 %".2", i32 %".3"
  // CHECK: ret {i32}
  // CHECK-NEXT: }
  tt.func private @one_successor_twice(%go: i1, %a: i32, %b: i32) -> i32 {
    cf.cond_br %go, ^join(%a : i32), ^join(%b : i32)
  ^join(%chosen: i32):
    tt.return %chosen : i32
  }

  // A kernel ends with Triton's two scratch pointers.
  // CHECK-LABEL: define amdgpu_kernel void @"kernel"(i32 %".1", ptr addrspace(1) %".2", ptr addrspace(1) %".3")
  // CHECK: test:
  // CHECK: call {i32} @"one_successor_twice"
  // CHECK: br label %"test"
  tt.func public @kernel(%n: i32) {
    %c0 = arith.constant 0 : i32
    %0 = scf.while (%left = %n) : (i32) -> i32 {
      %more = arith.cmpi sgt, %left, %c0 : i32
      scf.condition(%more) %left : i32
    } do {
    ^bb0(%left: i32):
      %no = arith.constant false
      %next = tt.call @one_successor_twice(%no, %left, %c0) : (i1, i32, i32) -> i32
      scf.yield %next : i32
    }
    tt.return
  }
}
