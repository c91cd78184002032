// RUN: amdgl-opt %s --amdgl-order-global-memory | filecheck %s

#row = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!values = tensor<128xi32, #row>
!pointers = tensor<128x!tt.ptr<i32>, #row>

module attributes {"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32, ttg.target = "hip:gfx1250"} {

// A barrier for LDS serves, once each wave has finished its store.
// CHECK-LABEL: @reused
// CHECK: tt.store
// CHECK-NEXT: ttg.barrier global_read|global_write {{.*}}amdgl.wave_only
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: tt.load
tt.func @reused(%first: !pointers, %second: !pointers, %values: !values) -> !values {
  tt.store %first, %values : !pointers
  ttg.barrier local
  %loaded = tt.load %second : !pointers
  tt.return %loaded : !values
}

// Not one in a loop, though, for the sake of a store after it.
// CHECK-LABEL: @after_a_loop
// CHECK: tt.load
// CHECK-NEXT: ttg.barrier local
// CHECK-NEXT: }
// CHECK-NEXT: ttg.barrier global_read|global_write {amdgl.reason = "the global read by tt.load{{[^"]*}}"}
// CHECK-NEXT: tt.store
tt.func @after_a_loop(%first: !pointers, %second: !pointers, %values: !values, %from: i32, %to: i32) {
  scf.for %at = %from to %to step %to : i32 {
    %loaded = tt.load %first : !pointers
    ttg.barrier local
  }
  tt.store %second, %values : !pointers
  tt.return
}

// A branch between blocks closes a loop too.
// CHECK-LABEL: @between_blocks
// CHECK: ttg.barrier global_read|global_write
// CHECK-NEXT: tt.store
tt.func @between_blocks(%pointers: !pointers, %values: !values, %again: i1) {
  cf.br ^body
^body:
  tt.store %pointers, %values : !pointers
  cf.cond_br %again, ^body, ^end
^end:
  tt.return
}

// No barrier may stand where only some waves come.
// CHECK-LABEL: @some_waves
// CHECK: ttg.barrier global_read|global_write
// CHECK-NEXT: scf.if
// CHECK-NEXT: tt.store
tt.func @some_waves(%pointers: !pointers, %values: !values, %chosen: i32) {
  tt.store %pointers, %values : !pointers
  %wave = ttg.warp_id
  %is_chosen = arith.cmpi eq, %wave, %chosen : i32
  scf.if %is_chosen {
    tt.store %pointers, %values : !pointers
  }
  tt.return
}

// Where half of the waves run a barrier behind, it takes two.
// CHECK-LABEL: @staggered
// CHECK: tt.store
// CHECK-COUNT-2: ttg.barrier global_read|global_write
// CHECK-NEXT: tt.store
tt.func @staggered(%pointers: !pointers, %values: !values, %late: i1, %early: i1) {
  amdg.cond_barrier %late
  tt.store %pointers, %values : !pointers
  tt.store %pointers, %values : !pointers
  amdg.cond_barrier %early
  tt.return
}

// An op that does not say what it does touches what it is given.
// CHECK-LABEL: @opaque
// CHECK: ttg.inline_asm
// CHECK-NEXT: ttg.barrier global_read|global_write
// CHECK-NEXT: tt.load
tt.func @opaque(%pointer: !tt.ptr<i32>) -> i32 {
  ttg.inline_asm "" {constraints = "v", pure = false} %pointer : (!tt.ptr<i32>) -> ()
  %loaded = tt.load %pointer : !tt.ptr<i32>
  tt.return %loaded : i32
}
}
