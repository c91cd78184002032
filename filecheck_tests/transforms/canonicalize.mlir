// RUN: amdgl-opt %s --split-input-file -p canonicalize | filecheck %s

// Integers wrap, and read as signed or unsigned by the op. Division by zero stays.
// CHECK-LABEL: @integers
// CHECK-DAG: %[[WRAPPED:.*]] = arith.constant -56 : i8
// CHECK-DAG: %[[SIGNED:.*]] = arith.constant -3 : i8
// CHECK-DAG: %[[UNSIGNED:.*]] = arith.constant 124 : i8
// CHECK-DAG: %[[REST:.*]] = arith.constant -1 : i8
// CHECK-DAG: %[[FALSE:.*]] = arith.constant false
// CHECK: %[[KEPT:.*]] = arith.divsi
// CHECK-NEXT: tt.return %[[WRAPPED]], %[[SIGNED]], %[[UNSIGNED]], %[[REST]], %[[KEPT]], %[[FALSE]]
tt.func @integers() -> (i8, i8, i8, i8, i8, i1) {
  %zero = arith.constant 0 : i8
  %two = arith.constant 2 : i8
  %hundred = arith.constant 100 : i8
  %negative = arith.constant -7 : i8
  %0 = arith.muli %hundred, %two : i8
  %1 = arith.divsi %negative, %two : i8
  %2 = arith.divui %negative, %two : i8
  %3 = arith.remsi %negative, %two : i8
  %4 = arith.divsi %two, %zero : i8
  %5 = arith.cmpi ult, %negative, %two : i8
  tt.return %0, %1, %2, %3, %4, %5 : i8, i8, i8, i8, i8, i1
}

// -----

// CHECK-LABEL: @identities
// CHECK-SAME: (%[[X:[a-z0-9]+]]: i32, %[[Y:[a-z0-9]+]]: i32
// CHECK-NEXT: %[[TWO:.*]] = arith.constant 2 : i32
// CHECK-NEXT: %[[SUM:.*]] = arith.addi %[[X]], %[[TWO]]
// CHECK-NEXT: %[[TEST:.*]] = arith.cmpi sge, %[[X]], %[[Y]]
// CHECK-NEXT: tt.return %[[SUM]], %[[X]], %[[TEST]]
tt.func @identities(%x: i32, %y: i32) -> (i32, i32, i1) {
  %one = arith.constant 1 : i32
  %three = arith.constant 3 : i32
  %true = arith.constant true
  %0 = arith.muli %one, %x : i32
  %1 = arith.addi %three, %0 : i32
  %2 = arith.subi %1, %one : i32
  %3 = arith.addi %x, %y : i32
  %4 = arith.subi %3, %y : i32
  %5 = arith.extsi %4 : i32 to i64
  %6 = arith.trunci %5 : i64 to i32
  %7 = arith.cmpi slt, %x, %y : i32
  %8 = arith.xori %7, %true : i1
  %9 = arith.andi %true, %8 : i1
  tt.return %2, %6, %9 : i32, i32, i1
}

// -----

// Adding +0 turns -0 into +0, so only -0 is an identity.
// CHECK-LABEL: @signed_zeros
// CHECK-SAME: (%[[X:[a-z0-9]+]]: f32
// CHECK-NEXT: %[[ZERO:.*]] = arith.constant 0.0
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[X]], %[[ZERO]]
// CHECK-NEXT: tt.return %[[X]], %[[SUM]]
tt.func @signed_zeros(%x: f32) -> (f32, f32) {
  %plus = arith.constant 0.0 : f32
  %minus = arith.negf %plus : f32
  %0 = arith.addf %x, %minus : f32
  %1 = arith.addf %x, %plus : f32
  tt.return %0, %1 : f32, f32
}

// -----

#rows = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
module attributes {"ttg.num-warps" = 4 : i32} {
  // CHECK-LABEL: @splats
  // CHECK-NEXT: %[[SPLAT:.*]] = tt.splat %{{.*}} : f32 -> tensor<16x16xf32
  // CHECK-NEXT: tt.return %[[SPLAT]]
  tt.func @splats(%x: f32) -> tensor<16x16xf32, #columns> {
    %0 = tt.splat %x : f32 -> tensor<16x1xf32, #rows>
    %1 = tt.broadcast %0 : tensor<16x1xf32, #rows> -> tensor<16x16xf32, #rows>
    %2 = ttg.convert_layout %1 : tensor<16x16xf32, #rows> -> tensor<16x16xf32, #columns>
    tt.return %2 : tensor<16x16xf32, #columns>
  }

  // The load takes the conversion's layout, but stays before the store.
  // CHECK-LABEL: @conversions
  // CHECK-SAME: (%[[X:[a-z0-9]+]]:
  // CHECK-NEXT: %[[OLD:.*]] = ttg.local_load
  // CHECK-NEXT: ttg.local_store %[[X]],
  // CHECK-NEXT: tt.return %[[OLD]], %[[X]]
  tt.func @conversions(%x: tensor<16x16xf32, #rows>, %buffer: !ttg.memdesc<16x16xf32, #shared, #ttg.shared_memory, mutable>) -> (tensor<16x16xf32, #columns>, tensor<16x16xf32, #rows>) {
    %old = ttg.local_load %buffer : !ttg.memdesc<16x16xf32, #shared, #ttg.shared_memory, mutable> -> tensor<16x16xf32, #rows>
    %0 = ttg.convert_layout %x : tensor<16x16xf32, #rows> -> tensor<16x16xf32, #columns>
    ttg.local_store %0, %buffer : tensor<16x16xf32, #columns> -> !ttg.memdesc<16x16xf32, #shared, #ttg.shared_memory, mutable>
    %1 = ttg.convert_layout %old : tensor<16x16xf32, #rows> -> tensor<16x16xf32, #columns>
    %2 = ttg.convert_layout %0 : tensor<16x16xf32, #columns> -> tensor<16x16xf32, #rows>
    tt.return %1, %2 : tensor<16x16xf32, #columns>, tensor<16x16xf32, #rows>
  }
}

// -----

// Only a true mask is dropped; a false one drops the access. Pitfall 35.
// CHECK-LABEL: @masks
// CHECK-SAME: (%[[POINTER:[a-z0-9]+]]: !tt.ptr<f32>, %[[OTHER:[a-z0-9]+]]: f32
// CHECK-NEXT: %[[LOADED:.*]] = tt.load %[[POINTER]] :
// CHECK-NEXT: tt.store %[[POINTER]], %[[OTHER]] :
// CHECK-NEXT: tt.load %[[POINTER]] {isVolatile = true}
// CHECK-NEXT: tt.return %[[LOADED]]
tt.func @masks(%pointer: !tt.ptr<f32>, %other: f32) -> f32 {
  %true = arith.constant true
  %false = arith.constant false
  %0 = tt.load %pointer, %true, %other : !tt.ptr<f32>
  %1 = tt.load %pointer, %false, %other : !tt.ptr<f32>
  tt.store %pointer, %1, %true : !tt.ptr<f32>
  tt.store %pointer, %0, %false : !tt.ptr<f32>
  %unused = tt.load %pointer : !tt.ptr<f32>
  %volatile = tt.load %pointer {isVolatile = true} : !tt.ptr<f32>
  tt.return %0 : f32
}

// -----

// One value is used, one feeds it, one never changes, and one feeds only itself.
// CHECK-LABEL: @carried
// CHECK-SAME: (%[[N:[a-z0-9]+]]: i32
// CHECK-COUNT-2: arith.constant
// CHECK-NEXT: %[[LOOP:.*]]:2 = scf.for {{.*}} -> (i32, i32)
// CHECK-NEXT: arith.addi
// CHECK-NEXT: arith.muli %{{.*}}, %[[N]]
// CHECK-NEXT: scf.yield
// CHECK: tt.return %[[LOOP]]#0, %[[N]]
tt.func @carried(%n: i32) -> (i32, i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %0:4 = scf.for %i = %zero to %n step %one iter_args(%dead = %zero, %sum = %zero, %same = %n, %term = %one) -> (i32, i32, i32, i32) : i32 {
    %again = arith.constant 1 : i32
    %next_dead = arith.addi %dead, %again : i32
    %next_sum = arith.addi %sum, %term : i32
    %next_term = arith.muli %term, %same : i32
    scf.yield %next_dead, %next_sum, %same, %next_term : i32, i32, i32, i32
  }
  tt.return %0#1, %0#2 : i32, i32
}

// CHECK-LABEL: @carried_by_while
// CHECK-NEXT: scf.while (%{{[^,]*}}) : (i32) -> i32
// CHECK-NOT: arith.muli
tt.func @carried_by_while(%n: i32, %step: i32) -> i32 {
  %0:2 = scf.while (%dead = %n, %count = %step) : (i32, i32) -> (i32, i32) {
    %more = arith.cmpi slt, %count, %n : i32
    scf.condition(%more) %dead, %count : i32, i32
  } do {
  ^bb0(%unused: i32, %current: i32):
    %1 = arith.muli %unused, %step : i32
    %2 = arith.addi %current, %step : i32
    scf.yield %1, %2 : i32, i32
  }
  tt.return %0#1 : i32
}

// CHECK-LABEL: @short_loops
// CHECK-SAME: (%[[X:[a-z0-9]+]]: i32
// CHECK-NEXT: %[[SQUARE:.*]] = arith.muli %[[X]], %[[X]]
// CHECK-NEXT: tt.return %[[SQUARE]]
tt.func @short_loops(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %four = arith.constant 4 : i32
  %0 = scf.for %i = %four to %zero step %four iter_args(%value = %x) -> i32 : i32 {
    scf.yield %i : i32
  }
  %1 = scf.for %i = %zero to %four step %four iter_args(%value = %0) -> i32 : i32 {
    %square = arith.muli %value, %value : i32
    scf.yield %square : i32
  }
  tt.return %1 : i32
}

// -----

// Branches on one condition merge, and a result that neither side computes becomes a select.
// CHECK-LABEL: @branches
// CHECK-SAME: (%[[IF:[a-z0-9]+]]: i1, %[[POINTER:[a-z0-9]+]]: !tt.ptr<i32>, %[[X:[a-z0-9]+]]: i32, %[[Y:[a-z0-9]+]]: i32
// CHECK-NEXT: %[[PICKED:.*]] = arith.select %[[IF]], %[[X]], %[[Y]]
// CHECK-NEXT: scf.if %[[IF]] {
// CHECK-NEXT: %[[LOADED:.*]] = tt.load
// CHECK-NEXT: tt.store %[[POINTER]], %[[LOADED]]
// CHECK-NEXT: }
// CHECK-NEXT: tt.return %[[PICKED]]
tt.func @branches(%if: i1, %pointer: !tt.ptr<i32>, %x: i32, %y: i32) -> i32 {
  %false = arith.constant false
  scf.if %false {
    tt.store %pointer, %x : !tt.ptr<i32>
  }
  %0:2 = scf.if %if -> (i32, i32) {
    %loaded = tt.load %pointer : !tt.ptr<i32>
    scf.yield %loaded, %x : i32, i32
  } else {
    scf.yield %x, %y : i32, i32
  }
  scf.if %if {
    tt.store %pointer, %0#0 : !tt.ptr<i32>
  }
  tt.return %0#1 : i32
}

// CHECK-LABEL: @jumps
// CHECK-SAME: %[[Y:[a-z0-9]+]]: i32)
// CHECK-NEXT: tt.return %[[Y]]
// CHECK-NEXT: }
tt.func @jumps(%x: i32, %y: i32) -> i32 {
  %false = arith.constant false
  cf.cond_br %false, ^taken, ^exit(%y : i32)
^taken:
  cf.br ^exit(%x : i32)
^exit(%result: i32):
  tt.return %result : i32
}

// -----

// A partition cannot see the function's constants, so it keeps its own.
// CHECK-LABEL: @partitions
// CHECK-NEXT: arith.constant 7
// CHECK: partition0
// CHECK-NEXT: arith.constant 7
module attributes {"ttg.num-warps" = 4 : i32} {
  tt.func @partitions(%pointer: !tt.ptr<i32>) {
    ttg.warp_specialize(%pointer)
    default {
      %seven = arith.constant 7 : i32
      tt.store %pointer, %seven : !tt.ptr<i32>
      ttg.warp_yield
    }
    partition0(%captured: !tt.ptr<i32>) num_warps(4) {
      %seven = arith.constant 7 : i32
      tt.store %captured, %seven : !tt.ptr<i32>
      ttg.warp_return
    } : (!tt.ptr<i32>) -> ()
    tt.return
  }
}

// -----

// A branch that must stay keeps its tensor, which a select would rewrite on every path.
// CHECK-LABEL: @reset_in_a_branch
// CHECK-NOT: arith.select
// CHECK: scf.if {{.*}} -> (tensor<64xf32>)
tt.func @reset_in_a_branch(%if: i1, %p: tensor<64x!tt.ptr<f32>>, %sum: tensor<64xf32>, %zeros: tensor<64xf32>) -> tensor<64xf32> {
  %0 = scf.if %if -> (tensor<64xf32>) {
    tt.store %p, %sum : tensor<64x!tt.ptr<f32>>
    scf.yield %zeros : tensor<64xf32>
  } else {
    scf.yield %sum : tensor<64xf32>
  }
  tt.return %0 : tensor<64xf32>
}
