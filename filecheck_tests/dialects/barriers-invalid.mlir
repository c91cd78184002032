// RUN: amdgl-opt %s --split-input-file --verify-diagnostics

#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!barrier = !ttg.memdesc<2xi64, #s, #ttg.shared_memory, mutable>
tt.func @invalid() {
  // expected-error @+1 {{an LDS barrier is a view of 1xi64}}
  %bar = amdg.alloc_barrier : !barrier
  tt.return
}

// -----

#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!barrier = !ttg.memdesc<1xi64, #s, #ttg.shared_memory, mutable>
tt.func @invalid(%bar: !barrier) {
  // expected-error @+1 {{its count must be at least 1}}
  amdg.expect_barrier %bar, 0 : !barrier
  tt.return
}

// -----

#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!barrier = !ttg.memdesc<2xi64, #s, #ttg.shared_memory, mutable>
tt.func @invalid(%bar: !barrier) {
  // expected-error @+1 {{an LDS barrier is a view of 1xi64}}
  amdg.inval_barrier %bar : !barrier
  tt.return
}

// -----

#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!barrier = !ttg.memdesc<1xi64, #s, #ttg.shared_memory, mutable>
tt.func @invalid(%bar: !barrier) {
  // expected-error @+1 {{a barrier and a phase, or a token alone}}
  amdg.wait_barrier %bar : !barrier
  tt.return
}

// -----

tt.func @invalid(%token: !amdg.barrier_token, %phase: i32) {
  // expected-error @+1 {{a barrier and a phase, or a token alone}}
  amdg.wait_barrier %token, %phase
  tt.return
}

// -----

#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!barrier = !ttg.memdesc<1xi64, #s, #ttg.shared_memory, mutable>
tt.func @invalid(%bar: !barrier) {
  // expected-error @+1 {{the type of 'result' must be i32}}
  %phase = amdg.arrive_barrier %bar, 1 : !barrier -> i64
  tt.return
}
