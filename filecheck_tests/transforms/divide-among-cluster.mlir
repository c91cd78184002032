// RUN: amdgl-opt %s -p 'amdgl-divide-among-cluster{num_ctas=4}' | filecheck %s

// The rows are summed, so only their number is halved, though it is the smaller dimension.
// CHECK: CGALayout = {{\[\[}}2, 0], [1, 0]]
// CHECK: "ttg.num-ctas" = 4
#tile = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [1, 1], order = [1, 0]}>
#rows = #ttg.slice<{dim = 1, parent = #tile}>
module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 1 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @row_sums(%x: tensor<64x128xf32, #tile>, %out: tensor<64x!tt.ptr<f32>, #rows>) {
    %sums = "tt.reduce"(%x) <{axis = 1 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      tt.reduce.return %sum : f32
    }) : (tensor<64x128xf32, #tile>) -> tensor<64xf32, #rows>
    tt.store %out, %sums : tensor<64x!tt.ptr<f32>, #rows>
    tt.return
  }
}
