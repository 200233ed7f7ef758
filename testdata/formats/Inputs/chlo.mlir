// Each function against its value in 40 digits, rounded to the type, and at its special points.
func.func @erfc() {
  %x32 = stablehlo.constant dense<[-3.0, -0.7, 1.0e-09, 0.49, 0.5, 1.3, 4.1, 9.1, 26.3, 0.0,
      0x7F800000, 0xFF800000, 0x7FC00000]> : tensor<13xf32>
  %want32 = stablehlo.constant dense<[1.999978, 1.6778011, 1.0, 0.48833174, 0.47950011, 0.065992065,
      6.700033e-09, 6.6968536e-38, 0.0, 1.0, 0.0, 2.0, 0x7FC00000]> : tensor<13xf32>
  %got32 = chlo.erfc %x32 : tensor<13xf32> -> tensor<13xf32>
  check.expect_close %got32, %want32, max_ulp_difference = 8 : tensor<13xf32>, tensor<13xf32>
  %x64 = stablehlo.constant dense<[-3.0, -0.7, 1.0e-09, 0.49, 0.5, 1.3, 4.1, 9.1, 26.3, 0.0,
      0x7FF0000000000000, 0xFFF0000000000000, 0x7FF8000000000000]> : tensor<13xf64>
  %want64 = stablehlo.constant dense<[1.9999779095030015, 1.6778011938374184, 0.9999999988716208,
      0.4883317388114769, 0.4795001221869535, 0.06599205505934755, 6.700027654084918e-09,
      6.696900427988608e-38, 8.590249058794049e-303, 1.0, 0.0, 2.0, 0x7FF8000000000000]> :
      tensor<13xf64>
  %got64 = chlo.erfc %x64 : tensor<13xf64> -> tensor<13xf64>
  check.expect_close %got64, %want64, max_ulp_difference = 8 : tensor<13xf64>, tensor<13xf64>
  return
}

// -----
func.func @erf_inv() {
  %x32 = stablehlo.constant dense<[1.0e-20, -0.1, 0.6, 0.99, -0.991, 0.9999999, 0.0, 1.0, -1.0,
      1.5]> : tensor<10xf32>
  %want32 = stablehlo.constant dense<[8.862269e-21, -0.08885599, 0.59511614, 1.8213866, -1.8470011,
      3.7439213, 0.0, 0x7F800000, 0xFF800000, 0x7FC00000]> : tensor<10xf32>
  %got32 = chlo.erf_inv %x32 : tensor<10xf32> -> tensor<10xf32>
  check.expect_close %got32, %want32, max_ulp_difference = 8 : tensor<10xf32>, tensor<10xf32>
  %x64 = stablehlo.constant dense<[1.0e-20, -0.1, 0.6, 0.99, -0.991, 0.9999999, 0.0, 1.0, -1.0,
      1.5]> : tensor<10xf64>
  %want64 = stablehlo.constant dense<[8.86226925452758e-21, -0.08885599049425769,
      0.5951160814499948, 1.8213863677184494, -1.847001196089626, 3.7665625816384707, 0.0,
      0x7FF0000000000000, 0xFFF0000000000000, 0x7FF8000000000000]> : tensor<10xf64>
  %got64 = chlo.erf_inv %x64 : tensor<10xf64> -> tensor<10xf64>
  check.expect_close %got64, %want64, max_ulp_difference = 8 : tensor<10xf64>, tensor<10xf64>
  return
}

// -----
func.func @bessel_i1e() {
  %x32 = stablehlo.constant dense<[1.0e-20, -0.3, 2.0, 7.9, 8.0, -30.0, 1.0e+09, 0.0, 0x7F800000,
      0x7FC00000]> : tensor<10xf32>
  %want32 = stablehlo.constant dense<[5.0e-21, -0.11237756, 0.21526928, 0.1348965, 0.13414249,
      -0.07191633, 1.2615663e-05, 0.0, 0.0, 0x7FC00000]> : tensor<10xf32>
  %got32 = chlo.bessel_i1e %x32 : tensor<10xf32> -> tensor<10xf32>
  check.expect_close %got32, %want32, max_ulp_difference = 8 : tensor<10xf32>, tensor<10xf32>
  %x64 = stablehlo.constant dense<[1.0e-20, -0.3, 2.0, 7.9, 8.0, -30.0, 1.0e+09, 0.0,
      0x7FF0000000000000, 0x7FF8000000000000]> : tensor<10xf64>
  %want64 = stablehlo.constant dense<[5.0e-21, -0.1123775606398388, 0.21526928924893765,
      0.13489649943989376, 0.13414249329269817, -0.07191633059864755, 1.2615662605369927e-05, 0.0,
      0.0, 0x7FF8000000000000]> : tensor<10xf64>
  %got64 = chlo.bessel_i1e %x64 : tensor<10xf64> -> tensor<10xf64>
  check.expect_close %got64, %want64, max_ulp_difference = 8 : tensor<10xf64>, tensor<10xf64>
  return
}

// -----
func.func @zeta() {
  %x32 = stablehlo.constant dense<[2.0, 1.1, 7.5, 40.0, 3.0, 1.0, 0.5, 2.0, 3.0, 2.5]> :
      tensor<10xf32>
  %y32 = stablehlo.constant dense<[1.0, 0.3, 20.0, 1.5, -2.25, 2.0, 2.0, -1.0, -1.0, -0.5]> :
      tensor<10xf32>
  %want32 = stablehlo.constant dense<[1.644934, 13.92562, 6.3030364e-10, 9.043773e-08, -61.948475,
      0x7F800000, 0x7FC00000, 0x7F800000, 0x7FC00000, 0x7FC00000]> : tensor<10xf32>
  %got32 = chlo.zeta %x32, %y32 : tensor<10xf32>, tensor<10xf32> -> tensor<10xf32>
  check.expect_close %got32, %want32, max_ulp_difference = 8 : tensor<10xf32>, tensor<10xf32>
  %x64 = stablehlo.constant dense<[2.0, 1.1, 7.5, 40.0, 3.0, 1.0, 0.5, 2.0, 3.0, 2.5]> :
      tensor<10xf64>
  %y64 = stablehlo.constant dense<[1.0, 0.3, 20.0, 1.5, -2.25, 2.0, 2.0, -1.0, -1.0, -0.5]> :
      tensor<10xf64>
  %want64 = stablehlo.constant dense<[1.6449340668482264, 13.925622630916047, 6.303036593310288e-10,
      9.043772695905904e-08, -61.94847488703008, 0x7FF0000000000000, 0x7FF8000000000000,
      0x7FF0000000000000, 0x7FF8000000000000, 0x7FF8000000000000]> : tensor<10xf64>
  %got64 = chlo.zeta %x64, %y64 : tensor<10xf64>, tensor<10xf64> -> tensor<10xf64>
  check.expect_close %got64, %want64, max_ulp_difference = 8 : tensor<10xf64>, tensor<10xf64>
  return
}

// -----
func.func @polygamma() {
  %x32 = stablehlo.constant dense<[0.0, 1.0, 2.0, 5.0, -1.0, 1.5]> : tensor<6xf32>
  %y32 = stablehlo.constant dense<[7.5, 0.25, 3.0, 12.0, 2.0, 2.0]> : tensor<6xf32>
  %want32 = stablehlo.constant dense<[1.9467574, 17.197329, -0.1541138, 0.00011820829, 0x7FC00000,
      0x7FC00000]> : tensor<6xf32>
  %got32 = chlo.polygamma %x32, %y32 : tensor<6xf32>, tensor<6xf32> -> tensor<6xf32>
  check.expect_close %got32, %want32, max_ulp_difference = 8 : tensor<6xf32>, tensor<6xf32>
  %x64 = stablehlo.constant dense<[0.0, 1.0, 2.0, 5.0, -1.0, 1.5]> : tensor<6xf64>
  %y64 = stablehlo.constant dense<[7.5, 0.25, 3.0, 12.0, 2.0, 2.0]> : tensor<6xf64>
  %want64 = stablehlo.constant dense<[1.9467574842460869, 17.19732915450711, -0.15411380631918858,
      0.00011820829051081491, 0x7FF8000000000000, 0x7FF8000000000000]> : tensor<6xf64>
  %got64 = chlo.polygamma %x64, %y64 : tensor<6xf64>, tensor<6xf64> -> tensor<6xf64>
  check.expect_close %got64, %want64, max_ulp_difference = 8 : tensor<6xf64>, tensor<6xf64>
  return
}

// -----
func.func @lgamma() {
  %x32 = stablehlo.constant dense<[0.25, 7.5, -2.25, 1.0, 0.0]> : tensor<5xf32>
  %want32 = stablehlo.constant dense<[1.2880225, 7.534364, 0.5555015, 0.0, 0x7F800000]> :
      tensor<5xf32>
  %got32 = chlo.lgamma %x32 : tensor<5xf32> -> tensor<5xf32>
  check.expect_close %got32, %want32, max_ulp_difference = 16 : tensor<5xf32>, tensor<5xf32>
  %x64 = stablehlo.constant dense<[0.25, 7.5, -2.25, 1.0, 0.0]> : tensor<5xf64>
  %want64 = stablehlo.constant dense<[1.2880225246980774, 7.534364236758733, 0.5555015450206475,
      0.0, 0x7FF0000000000000]> : tensor<5xf64>
  %got64 = chlo.lgamma %x64 : tensor<5xf64> -> tensor<5xf64>
  check.expect_close %got64, %want64, max_ulp_difference = 16 : tensor<5xf64>, tensor<5xf64>
  return
}

// -----
func.func @atan() {
  %x32 = stablehlo.constant dense<[1.0e-20, -0.5, 30.0, 0x7FC00000]> : tensor<4xf32>
  %want32 = stablehlo.constant dense<[1.0e-20, -0.4636476, 1.5374753, 0x7FC00000]> : tensor<4xf32>
  %got32 = chlo.atan %x32 : tensor<4xf32> -> tensor<4xf32>
  check.expect_close %got32, %want32, max_ulp_difference = 4 : tensor<4xf32>, tensor<4xf32>
  %x64 = stablehlo.constant dense<[1.0e-20, -0.5, 30.0, 0x7FF8000000000000]> : tensor<4xf64>
  %want64 = stablehlo.constant dense<[1.0e-20, -0.4636476090008061, 1.5374753309166493,
      0x7FF8000000000000]> : tensor<4xf64>
  %got64 = chlo.atan %x64 : tensor<4xf64> -> tensor<4xf64>
  check.expect_close %got64, %want64, max_ulp_difference = 4 : tensor<4xf64>, tensor<4xf64>
  return
}

// -----
func.func @exact() {
  %from = stablehlo.constant dense<[1.0, 1.0, -1.0, 0.0, 0.0, 0x7C00, 65504.0, -0.0, 1.0]> : tensor<9xf16>
  %to = stablehlo.constant dense<[2.0, 0.0, 0.0, 1.0, -1.0, 0.0, 0x7C00, 0.0, 0x7E00]> : tensor<9xf16>
  %next = chlo.next_after %from, %to : tensor<9xf16>, tensor<9xf16> -> tensor<9xf16>
  %bits = stablehlo.bitcast_convert %next : (tensor<9xf16>) -> tensor<9xui16>
  check.expect_eq_const %bits, dense<[0x3C01, 0x3BFF, 0xBBFF, 1, 0x8001, 0x7BFF, 0x7C00, 0, 0x7E00]> : tensor<9xui16>
  %ends = stablehlo.constant dense<[0xFF80, 1.0, 0x7F80]> : tensor<3xbf16>
  %0 = chlo.is_inf %ends : tensor<3xbf16> -> tensor<3xi1>
  check.expect_eq_const %0, dense<[true, false, true]> : tensor<3xi1>
  %1 = chlo.is_neg_inf %ends : tensor<3xbf16> -> tensor<3xi1>
  check.expect_eq_const %1, dense<[true, false, false]> : tensor<3xi1>
  %2 = "chlo.constant_like"(%ends) {value = 2.5 : bf16} : (tensor<3xbf16>) -> tensor<3xbf16>
  check.expect_eq_const %2, dense<2.5> : tensor<3xbf16>
  %z = stablehlo.constant dense<(1.0, 2.0)> : tensor<complex<f64>>
  %3 = chlo.conj %z : tensor<complex<f64>> -> tensor<complex<f64>>
  %4 = chlo.square %3 : tensor<complex<f64>> -> tensor<complex<f64>>
  check.expect_eq_const %4, dense<(-3.0, -4.0)> : tensor<complex<f64>>
  %5 = chlo.atan %z : tensor<complex<f64>> -> tensor<complex<f64>>
  check.expect_almost_eq_const %5, dense<(1.3389725222944936, 0.4023594781085251)> : tensor<complex<f64>>, tolerance = 1.0e-14
  return
}

// -----

// Integers keep all of their bits, and the polygamma function holds far below zero.
func.func @main() {
  %x = stablehlo.constant dense<0> : tensor<2xi64>
  %odd = "chlo.constant_like"(%x) {value = 9007199254740993 : i64} : (tensor<2xi64>) -> tensor<2xi64>
  check.expect_eq_const %odd, dense<9007199254740993> : tensor<2xi64>
  %most = "chlo.constant_like"(%x) {value = 18446744073709551615 : ui64} : (tensor<2xi64>) -> tensor<2xui64>
  check.expect_eq_const %most, dense<18446744073709551615> : tensor<2xui64>
  %n = stablehlo.constant dense<[1.0, 1.0, 2.0, 1.0]> : tensor<4xf64>
  %q = stablehlo.constant dense<[-15.5, -1000.25, -20.25, 2.5]> : tensor<4xf64>
  %p = chlo.polygamma %n, %q : tensor<4xf64>, tensor<4xf64> -> tensor<4xf64>
  check.expect_almost_eq_const %p, dense<[9.807124718, 19.738209552, 124.022785525, 0.490357756]> : tensor<4xf64>
  func.return
}
