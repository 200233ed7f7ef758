// Constants in each spelling.
func.func @main() {
  %hex = stablehlo.constant dense<"0x0100FFFF"> : tensor<2xi16>
  check.expect_eq_const %hex, dense<[1, -1]> : tensor<2xi16>
  %splat = stablehlo.constant dense<"0x0000803F"> : tensor<3xf32>
  check.expect_eq_const %splat, dense<[1.0, 1.0e0, 0x3F800000]> : tensor<3xf32>
  %packed = stablehlo.constant dense<"0x0501"> : tensor<9xi1>
  %bytes = stablehlo.constant dense<"0x010001000000000001"> : tensor<9xi1>
  check.expect_eq %packed, %bytes : tensor<9xi1>
  %narrow = stablehlo.constant dense<"0xF807"> : tensor<2xi4>
  check.expect_eq_const %narrow, dense<[-8, // A comment with a > in it.
                                        7]> : tensor<2xi4>
  %signless = stablehlo.constant dense<255> : tensor<i8>
  check.expect_eq_const %signless, dense<-1> : tensor<i8>
  %empty = stablehlo.constant dense<> : tensor<2x0xui8>
  check.expect_eq_const %empty, dense<[[], []]> : tensor<2x0xui8>
  func.return
}

// -----
// Where StableHLO says more than HLO, or something else.
func.func @main() {
  %x = stablehlo.constant dense<[[1, 2, 3]]> : tensor<1x3xi32>
  %0 = stablehlo.broadcast_in_dim %x, dims = [1, 0] : (tensor<1x3xi32>) -> tensor<3x2xi32>
  check.expect_eq_const %0, dense<[[1, 1], [2, 2], [3, 3]]> : tensor<3x2xi32>
  %y = stablehlo.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %1 = stablehlo.broadcast_in_dim %y, dims = [2, 0] : (tensor<2x2xi32>) -> tensor<2x1x2xi32>
  check.expect_eq_const %1, dense<[[[1, 3]], [[2, 4]]]> : tensor<2x1x2xi32>
  %2 = stablehlo.broadcast %x, sizes = [2] : (tensor<1x3xi32>) -> tensor<2x1x3xi32>
  check.expect_eq_const %2, dense<[[[1, 2, 3]], [[1, 2, 3]]]> : tensor<2x1x3xi32>
  %3 = stablehlo.dot %x, %0 : (tensor<1x3xi32>, tensor<3x2xi32>) -> tensor<1x2xi32>
  check.expect_eq_const %3, dense<14> : tensor<1x2xi32>
  %z = stablehlo.constant dense<[(0.0, 1.0), (2.0, 0.0)]> : tensor<2xcomplex<f32>>
  %4 = stablehlo.convert %z : (tensor<2xcomplex<f32>>) -> tensor<2xi1>
  check.expect_eq_const %4, dense<[false, true]> : tensor<2xi1>
  %bits = stablehlo.constant dense<[1, 0, 1, 0, 0, 0, 0, 1]> : tensor<8xi1>
  %5 = stablehlo.bitcast_convert %bits : (tensor<8xi1>) -> tensor<ui8>
  check.expect_eq_const %5, dense<133> : tensor<ui8>
  %6 = stablehlo.bitcast_convert %5 : (tensor<ui8>) -> tensor<8xi1>
  check.expect_eq %6, %bits : tensor<8xi1>
  %large = stablehlo.constant dense<100> : tensor<4xi8>
  %zero = stablehlo.constant dense<0> : tensor<i8>
  %7 = stablehlo.reduce(%large init: %zero) across dimensions = [0] : (tensor<4xi8>, tensor<i8>) -> tensor<i32>
    reducer(%a: tensor<i32>, %b: tensor<i32>) {
      %sum = stablehlo.add %a, %b : tensor<i32>
      stablehlo.return %sum : tensor<i32>
    }
  check.expect_eq_const %7, dense<400> : tensor<i32>
  %zeros = stablehlo.constant dense<[-0.0, 0.0]> : tensor<2xf32>
  %swapped = stablehlo.reverse %zeros, dims = [0] : tensor<2xf32>
  %8 = stablehlo.compare LT, %zeros, %swapped, TOTALORDER : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  check.expect_eq_const %8, dense<[true, false]> : tensor<2xi1>
  func.return
}

// -----
// Keywords, ranges and tuples.
func.func @main() {
  %x = stablehlo.iota dim = 0 : tensor<6xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.slice %x [1:6:2] : (tensor<6xf32>) -> tensor<3xf32>
  %1 = stablehlo.pad %0, %zero, low = [1], high = [-1], interior = [1] : (tensor<3xf32>, tensor<f32>) -> tensor<5xf32>
  check.expect_eq_const %1, dense<[0.0, 1.0, 0.0, 3.0, 0.0]> : tensor<5xf32>
  %2 = stablehlo.reduce_precision %0, format = e5m1 : tensor<3xf32>
  check.expect_eq_const %2, dense<[1.0, 3.0, 4.0]> : tensor<3xf32>
  %t = stablehlo.tuple %zero, %0 : tuple<tensor<f32>, tensor<3xf32>>
  %3 = stablehlo.get_tuple_element %t[1] : (tuple<tensor<f32>, tensor<3xf32>>) -> tensor<3xf32>
  %4:2 = stablehlo.optimization_barrier %zero, %3 : tensor<f32>, tensor<3xf32>
  %5 = stablehlo.dot_general %4#1, %0, contracting_dims = [0] x [0], precision = [DEFAULT, DEFAULT],
    algorithm = <lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32,
                 lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3,
                 allow_imprecise_accumulation = false> : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  check.expect_eq_const %5, dense<35.0> : tensor<f32>
  %image = stablehlo.reshape %x : (tensor<6xf32>) -> tensor<1x6x1xf32>
  %kernel = stablehlo.reshape %0 : (tensor<3xf32>) -> tensor<1x1x3xf32>
  %6 = stablehlo.convolution(%image, %kernel) dim_numbers = [b, 0, f]x[o, i, 0]->[b, f, 0],
    window = {stride = [2], pad = [[1, 0]], reverse = [true]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x6x1xf32>, tensor<1x1x3xf32>) -> tensor<1x1x3xf32>
  check.expect_eq_const %6, dense<[[[1.0, 14.0, 32.0]]]> : tensor<1x1x3xf32>
  %7 = stablehlo.reduce(%x init: %zero) applies stablehlo.maximum across dimensions = [0] : (tensor<6xf32>, tensor<f32>) -> tensor<f32>
  check.expect_almost_eq_const %7, dense<5.05> : tensor<f32>, tolerance = 0.1
  func.return
}

// -----
// Regions use values from outside, also two levels up.
func.func private @sum_to(%n: tensor<i32>, %step: tensor<i32>) -> tensor<i32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %sum = %zero) : tensor<i32>, tensor<i32>
  cond {
    %go = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %term = "stablehlo.case"(%i) ({
      stablehlo.return %n : tensor<i32>
    }, {
      %big = stablehlo.compare GT, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %0 = "stablehlo.if"(%big) ({ stablehlo.return %step : tensor<i32> },
                                 { stablehlo.return %one : tensor<i32> }) : (tensor<i1>) -> tensor<i32>
      stablehlo.return %0 : tensor<i32>
    }) : (tensor<i32>) -> tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %more = stablehlo.add %sum, %term : tensor<i32>
    stablehlo.return %next, %more : tensor<i32>, tensor<i32>
  }
  return %r#1 : tensor<i32>
}
func.func @main() {
  %four = stablehlo.constant dense<4> : tensor<i32>
  %ten = stablehlo.constant dense<10> : tensor<i32>
  %0 = stablehlo.composite "my.sum" %four, %ten {decomposition = @sum_to} : (tensor<i32>, tensor<i32>) -> tensor<i32>
  check.expect_eq_const %0, dense<25> : tensor<i32>
  %x = stablehlo.iota dim = 0 : tensor<2xi32>
  %1 = "stablehlo.map"(%x) ({
  ^bb0(%a: tensor<i32>):
    %b = stablehlo.add %a, %ten : tensor<i32>
    stablehlo.return %b : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<2xi32>) -> tensor<2xi32>
  check.expect_eq_const %1, dense<[10, 11]> : tensor<2xi32>
  return
}

// -----
// A function is read for each size that it is called with.
func.func private @twice(%x: tensor<?xi32>) -> tensor<?xi32> {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi32>) -> tensor<i32>
  %size = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %none = stablehlo.constant dense<0> : tensor<1xi32>
  %doubled = stablehlo.add %size, %size : tensor<1xi32>
  %count = stablehlo.dynamic_iota %doubled, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
  %padded = stablehlo.dynamic_pad %x, %n, %size, %none, %none : (tensor<?xi32>, tensor<i32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xi32>
  %sum = stablehlo.add %count, %padded : tensor<?xi32>
  return %sum : tensor<?xi32>
}
func.func @main() {
  %x = stablehlo.constant dense<[10]> : tensor<1xi32>
  %0 = call @twice(%x) : (tensor<1xi32>) -> tensor<2xi32>
  %1 = call @twice(%0) : (tensor<2xi32>) -> tensor<4xi32>
  check.expect_eq_const %1, dense<[2, 3, 3, 14]> : tensor<4xi32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %2:2 = stablehlo.custom_call @stablehlo.dynamic_top_k(%1, %two) : (tensor<4xi32>, tensor<i32>) -> (tensor<?xi32>, tensor<?xi32>)
  check.expect_eq_const %2#1, dense<[3, 1]> : tensor<2xi32>
  return
}

// -----
// A mesh with its devices in another order, and a result that is the sum of the devices' parts.
module attributes {mhlo.num_partitions = 4 : i32} {
  sdy.mesh @mesh = <["x"=2, "y"=2], device_ids=[3, 2, 1, 0]>
  func.func @main() {
    %x = stablehlo.constant dense<[0, 10, 20, 30]> : tensor<4xui32>
    %0:2 = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"y", "x"}]>]
        out_shardings=[<@mesh, [{"x", "y"}]>, <@mesh, [{"x"}], unreduced={"y"}>]
        manual_axes={"x", "y"} (%block: tensor<1xui32>) {
      %id = stablehlo.partition_id : tensor<ui32>
      %ids = stablehlo.reshape %id : (tensor<ui32>) -> tensor<1xui32>
      %sum = stablehlo.add %block, %ids : tensor<1xui32>
      sdy.return %sum, %block : tensor<1xui32>, tensor<1xui32>
    } : (tensor<4xui32>) -> (tensor<4xui32>, tensor<2xui32>)
    check.expect_eq_const %0#0, dense<[3, 22, 11, 30]> : tensor<4xui32>
    check.expect_eq_const %0#1, dense<[20, 40]> : tensor<2xui32>
    return
  }
}

// -----
func.func private @exchange(%x: tensor<1x2xi32>) -> tensor<2x1xi32> {
  %0 = "stablehlo.all_to_all"(%x) {split_dimension = 1 : i64, concat_dimension = 0 : i64,
    split_count = 2 : i64, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}
    : (tensor<1x2xi32>) -> tensor<2x1xi32>
  return %0 : tensor<2x1xi32>
}
func.func @main() {
  %a = stablehlo.constant dense<[[1, 2]]> : tensor<1x2xi32>
  %b = stablehlo.constant dense<[[3, 4]]> : tensor<1x2xi32>
  %0:2 = "interpreter.run_parallel"(%a, %b) {programs = [[@exchange], [@exchange]]}
    : (tensor<1x2xi32>, tensor<1x2xi32>) -> (tensor<2x1xi32>, tensor<2x1xi32>)
  check.expect_eq_const %0#0, dense<[[1], [3]]> : tensor<2x1xi32>
  check.expect_eq_const %0#1, dense<[[2], [4]]> : tensor<2x1xi32>
  return
}

// -----
func.func private @give(%x: tensor<i32>) -> tensor<i32> {
  %t = stablehlo.create_token : !stablehlo.token
  %sent = "stablehlo.send"(%x, %t) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>,
    source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<i32>, !stablehlo.token) -> !stablehlo.token
  %got, %u = "stablehlo.recv"(%sent) {channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>,
    source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>} : (!stablehlo.token) -> (tensor<i32>, !stablehlo.token)
  return %got : tensor<i32>
}
func.func @main() {
  %a = stablehlo.constant dense<5> : tensor<i32>
  %b = stablehlo.constant dense<6> : tensor<i32>
  %0:2 = "interpreter.run_parallel"(%a, %b) {programs = [[@give, @give]]}
    : (tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
  check.expect_eq %0#1, %a : tensor<i32>
  return
}
