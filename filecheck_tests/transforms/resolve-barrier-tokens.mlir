// RUN: amdgl-opt %s -p amdgl-resolve-barrier-tokens | filecheck %s

#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#wide = #ttg.swizzled_shared<{vec = 2, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
!barrier = !ttg.memdesc<1xi64, #s, #smem, mutable>
!unusual = !ttg.memdesc<1xi64, #wide, #smem, mutable>
!token = !amdg.barrier_token
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  // CHECK-LABEL: @one_life
  // CHECK-NEXT: %bar = ttg.local_alloc : () -> !ttg.memdesc<1xi64,
  // CHECK-NEXT: amdg.init_barrier %bar, 128 :
  // CHECK-NEXT: amdg.expect_barrier %bar, 2 {per_wave} :
  // CHECK-NEXT: %token = amdg.arrive_barrier %bar, 1 : {{.*}} -> i32
  // CHECK-NEXT: amdg.wait_barrier %bar, %token :
  // CHECK-NEXT: ttg.barrier local
  tt.func @one_life() {
    %bar = amdg.alloc_barrier : !barrier
    amdg.init_barrier %bar : !barrier
    amdg.expect_barrier %bar, 2 {per_wave} : !barrier
    %token = amdg.arrive_barrier %bar, 1 : !barrier -> !token
    amdg.wait_barrier %token
    amdg.inval_barrier %bar : !barrier
    tt.return
  }

  // CHECK-LABEL: @loop
  // CHECK: [[LAST:%.+]]:2 = scf.for {{.*}} iter_args(%token = %first, [[BAR:%.+]] = %a)
  // CHECK: amdg.wait_barrier [[BAR]], %token
  // CHECK: scf.yield %next, %b : i32, !ttg.memdesc
  // CHECK: amdg.wait_barrier [[LAST]]#1, [[LAST]]#0
  tt.func @loop(%a: !barrier, %b: !barrier, %n: i32) {
    %first = amdg.arrive_barrier %a, 1 : !barrier -> !token
    %last = scf.for %i = %n to %n step %n iter_args(%token = %first) -> (!token) : i32 {
      amdg.wait_barrier %token : !token
      %next = amdg.arrive_barrier %b, 1 : !barrier -> !token
      scf.yield %next : !token
    }
    amdg.wait_barrier %last
    tt.return
  }

  // CHECK-LABEL: @select
  // CHECK: [[B:%.+]] = ttg.memdesc_reinterpret %b
  // CHECK: [[BAR:%.+]] = arith.select %which, %a, [[B]]
  // CHECK: %token = arith.select %which, %from_a, %from_b : i32
  // CHECK: amdg.wait_barrier [[BAR]], %token
  tt.func @select(%a: !barrier, %b: !unusual, %which: i1) {
    %from_a = amdg.arrive_barrier %a, 1 : !barrier -> !token
    %from_b = amdg.arrive_barrier %b, 1 : !unusual -> !token
    %token = arith.select %which, %from_a, %from_b : !token
    amdg.wait_barrier %token
    tt.return
  }

  // CHECK-LABEL: @branch
  // CHECK: [[NONE:%.+]] = ub.poison : !ttg.memdesc
  // CHECK: cf.cond_br %which, ^{{.*}}(%token, %a : {{.*}}), ^{{.*}}(%none, [[NONE]] :
  tt.func @branch(%a: !barrier, %which: i1) {
    %none = ub.poison : !token
    %token = amdg.arrive_barrier %a, 1 : !barrier -> !token
    cf.cond_br %which, ^end(%token : !token), ^end(%none : !token)
  ^end(%either: !token):
    tt.return
  }

  // CHECK-LABEL: @callee
  // CHECK-SAME: (%token: i32, %n: i32 {tt.divisibility = 2 : i32}, [[BAR:%.+]]: !ttg.memdesc{{.*}}) -> (i32, !ttg.memdesc
  // CHECK: tt.return %token, [[BAR]]
  tt.func private @callee(%token: !token, %n: i32 {tt.divisibility = 2 : i32}) -> !token {
    tt.return %token : !token
  }

  // CHECK-LABEL: @caller
  // CHECK: [[BACK:%.+]]:2 = tt.call @callee(%token, %n, %a)
  // CHECK: amdg.wait_barrier [[BACK]]#1, [[BACK]]#0
  tt.func @caller(%a: !barrier, %n: i32) {
    %token = amdg.arrive_barrier %a, 1 : !barrier -> !token
    %back = tt.call @callee(%token, %n) : (!token, i32) -> !token
    amdg.wait_barrier %back
    tt.return
  }

  // CHECK-LABEL: @partitions
  // CHECK: amdg.init_barrier %all, 192 :
  // CHECK: partition0
  // CHECK: amdg.init_barrier %own, 64 :
  tt.func @partitions() {
    %all = amdg.alloc_barrier : !barrier
    amdg.init_barrier %all : !barrier
    ttg.warp_specialize(%all)
    default {
      %token = amdg.arrive_barrier %all, 1 : !barrier -> !token
      ttg.warp_yield
    }
    partition0(%captured: !barrier) num_warps(2) {
      %own = amdg.alloc_barrier : !barrier
      amdg.init_barrier %own : !barrier
      %token = amdg.arrive_barrier %captured, 1 : !barrier -> !token
      ttg.warp_return
    } : (!barrier) -> ()
    tt.return
  }
}
