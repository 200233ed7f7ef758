module @jit_step attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<7xf32> {tf.aliasing_output = 0 : i32}, %arg1: tensor<7x7xf32> {tf.aliasing_output = 1 : i32}, %arg2: tensor<3xf32>, %arg3: tensor<3xf32>) -> (tensor<7xf32> {jax.result_info = "result[0]"}, tensor<7x7xf32> {jax.result_info = "result[1]"}, tensor<2xf32> {jax.result_info = "result[2]"}) {
    %cst = stablehlo.constant dense<[[9.99999997E-7, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00], [0.000000e+00, 9.99999997E-7, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00], [0.000000e+00, 0.000000e+00, 9.99999997E-7, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00], [0.000000e+00, 0.000000e+00, 0.000000e+00, 9.99999997E-7, 0.000000e+00, 0.000000e+00, 0.000000e+00], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 1.000000e-07, 0.000000e+00, 0.000000e+00], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 1.000000e-07, 0.000000e+00], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 1.000000e-07]]> : tensor<7x7xf32>
    %cst_0 = stablehlo.constant dense<[[5.000000e-02, 0.000000e+00, 0.000000e+00], [0.000000e+00, 5.000000e-02, 0.000000e+00], [0.000000e+00, 0.000000e+00, 5.000000e-02]]> : tensor<3x3xf32>
    %0 = stablehlo.iota dim = 0 : tensor<7x7xi32>
    %1 = stablehlo.iota dim = 1 : tensor<7x7xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<7x7xi32>
    %3 = stablehlo.add %0, %2 : tensor<7x7xi32>
    %4 = stablehlo.compare EQ, %3, %1, SIGNED : (tensor<7x7xi32>, tensor<7x7xi32>) -> tensor<7x7xi1>
    %5 = stablehlo.convert %4 : (tensor<7x7xi1>) -> tensor<7x7xf32>
    %6 = stablehlo.slice %5 [0:7, 0:7] : (tensor<7x7xf32>) -> tensor<7x7xf32>
    %7 = stablehlo.convert %6 : tensor<7x7xf32>
    %8 = stablehlo.slice %arg0 [0:4] : (tensor<7xf32>) -> tensor<4xf32>
    %9 = stablehlo.slice %7 [0:7, 0:4] : (tensor<7x7xf32>) -> tensor<7x4xf32>
    %10 = stablehlo.slice %arg0 [4:7] : (tensor<7xf32>) -> tensor<3xf32>
    %11 = stablehlo.slice %7 [0:7, 4:7] : (tensor<7x7xf32>) -> tensor<7x3xf32>
    %12 = stablehlo.subtract %arg2, %10 : tensor<3xf32>
    %13 = stablehlo.negate %11 : tensor<7x3xf32>
    %cst_1 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %15 = stablehlo.multiply %12, %14 : tensor<3xf32>
    %cst_2 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %16 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<7x3xf32>
    %17 = stablehlo.multiply %13, %16 : tensor<7x3xf32>
    %18 = stablehlo.slice %8 [1:4] : (tensor<4xf32>) -> tensor<3xf32>
    %19 = stablehlo.slice %9 [0:7, 1:4] : (tensor<7x4xf32>) -> tensor<7x3xf32>
    %20 = stablehlo.dot_general %18, %15, contracting_dims = [0] x [0], precision = [DEFAULT, DEFAULT] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
    %21 = stablehlo.dot_general %19, %15, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x3xf32>, tensor<3xf32>) -> tensor<7xf32>
    %22 = stablehlo.dot_general %18, %17, contracting_dims = [0] x [1], precision = [DEFAULT, DEFAULT] : (tensor<3xf32>, tensor<7x3xf32>) -> tensor<7xf32>
    %23 = stablehlo.add %21, %22 : tensor<7xf32>
    %24 = stablehlo.broadcast_in_dim %20, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %25 = stablehlo.broadcast_in_dim %23, dims = [0] : (tensor<7xf32>) -> tensor<7x1xf32>
    %26 = stablehlo.negate %24 : tensor<1xf32>
    %27 = stablehlo.negate %25 : tensor<7x1xf32>
    %28 = stablehlo.slice %8 [0:1] : (tensor<4xf32>) -> tensor<1xf32>
    %29 = stablehlo.slice %9 [0:7, 0:1] : (tensor<7x4xf32>) -> tensor<7x1xf32>
    %30 = stablehlo.reshape %28 : (tensor<1xf32>) -> tensor<f32>
    %31 = stablehlo.reshape %29 : (tensor<7x1xf32>) -> tensor<7xf32>
    %32 = stablehlo.broadcast_in_dim %30, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %33 = stablehlo.multiply %32, %15 : tensor<3xf32>
    %34 = stablehlo.broadcast_in_dim %15, dims = [1] : (tensor<3xf32>) -> tensor<1x3xf32>
    %35 = stablehlo.broadcast_in_dim %31, dims = [0] : (tensor<7xf32>) -> tensor<7x1xf32>
    %36 = stablehlo.broadcast_in_dim %35, dims = [0, 1] : (tensor<7x1xf32>) -> tensor<7x3xf32>
    %37 = stablehlo.broadcast_in_dim %34, dims = [0, 1] : (tensor<1x3xf32>) -> tensor<7x3xf32>
    %38 = stablehlo.multiply %36, %37 : tensor<7x3xf32>
    %39 = stablehlo.broadcast_in_dim %30, dims = [] : (tensor<f32>) -> tensor<7x3xf32>
    %40 = stablehlo.multiply %39, %17 : tensor<7x3xf32>
    %41 = stablehlo.add %38, %40 : tensor<7x3xf32>
    %42 = stablehlo.slice %8 [1:4] : (tensor<4xf32>) -> tensor<3xf32>
    %43 = stablehlo.slice %9 [0:7, 1:4] : (tensor<7x4xf32>) -> tensor<7x3xf32>
    %44:2 = call @cross(%42, %15, %43, %17) : (tensor<3xf32>, tensor<3xf32>, tensor<7x3xf32>, tensor<7x3xf32>) -> (tensor<3xf32>, tensor<7x3xf32>)
    %45 = stablehlo.add %33, %44#0 : tensor<3xf32>
    %46 = stablehlo.add %41, %44#1 : tensor<7x3xf32>
    %47 = stablehlo.concatenate %26, %45, dim = 0 : (tensor<1xf32>, tensor<3xf32>) -> tensor<4xf32>
    %48 = stablehlo.concatenate %27, %46, dim = 1 : (tensor<7x1xf32>, tensor<7x3xf32>) -> tensor<7x4xf32>
    %49 = stablehlo.add %8, %47 : tensor<4xf32>
    %50 = stablehlo.add %9, %48 : tensor<7x4xf32>
    %51:2 = call @norm(%49, %50) : (tensor<4xf32>, tensor<7x4xf32>) -> (tensor<f32>, tensor<7xf32>)
    %52 = stablehlo.broadcast_in_dim %51#0, dims = [] : (tensor<f32>) -> tensor<7x4xf32>
    %53 = stablehlo.divide %50, %52 : tensor<7x4xf32>
    %54 = stablehlo.negate %51#1 : tensor<7xf32>
    %55 = stablehlo.broadcast_in_dim %49, dims = [1] : (tensor<4xf32>) -> tensor<1x4xf32>
    %56 = stablehlo.broadcast_in_dim %54, dims = [0] : (tensor<7xf32>) -> tensor<7x1xf32>
    %57 = stablehlo.broadcast_in_dim %56, dims = [0, 1] : (tensor<7x1xf32>) -> tensor<7x4xf32>
    %58 = stablehlo.broadcast_in_dim %55, dims = [0, 1] : (tensor<1x4xf32>) -> tensor<7x4xf32>
    %59 = stablehlo.multiply %57, %58 : tensor<7x4xf32>
    %60 = stablehlo.multiply %51#0, %51#0 : tensor<f32>
    %cst_3 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %61 = stablehlo.divide %cst_3, %60 : tensor<f32>
    %62 = stablehlo.broadcast_in_dim %61, dims = [] : (tensor<f32>) -> tensor<7x4xf32>
    %63 = stablehlo.multiply %59, %62 : tensor<7x4xf32>
    %64 = stablehlo.add %53, %63 : tensor<7x4xf32>
    %65 = stablehlo.concatenate %64, %11, dim = 1 : (tensor<7x4xf32>, tensor<7x3xf32>) -> tensor<7x7xf32>
    %66 = stablehlo.transpose %65, dims = [1, 0] : (tensor<7x7xf32>) -> tensor<7x7xf32>
    %67 = stablehlo.slice %66 [0:7, 0:7] : (tensor<7x7xf32>) -> tensor<7x7xf32>
    %68 = stablehlo.slice %arg0 [0:4] : (tensor<7xf32>) -> tensor<4xf32>
    %69 = stablehlo.slice %arg0 [4:7] : (tensor<7xf32>) -> tensor<3xf32>
    %70 = stablehlo.subtract %arg2, %69 : tensor<3xf32>
    %cst_4 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %71 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %72 = stablehlo.multiply %70, %71 : tensor<3xf32>
    %73 = stablehlo.slice %68 [1:4] : (tensor<4xf32>) -> tensor<3xf32>
    %74 = stablehlo.dot_general %73, %72, contracting_dims = [0] x [0], precision = [DEFAULT, DEFAULT] : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
    %75 = stablehlo.broadcast_in_dim %74, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %76 = stablehlo.negate %75 : tensor<1xf32>
    %77 = stablehlo.slice %68 [0:1] : (tensor<4xf32>) -> tensor<1xf32>
    %78 = stablehlo.reshape %77 : (tensor<1xf32>) -> tensor<f32>
    %79 = stablehlo.broadcast_in_dim %78, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %80 = stablehlo.multiply %79, %72 : tensor<3xf32>
    %81 = stablehlo.slice %68 [1:4] : (tensor<4xf32>) -> tensor<3xf32>
    %82 = call @cross_0(%81, %72) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    %83 = stablehlo.add %80, %82 : tensor<3xf32>
    %84 = stablehlo.concatenate %76, %83, dim = 0 : (tensor<1xf32>, tensor<3xf32>) -> tensor<4xf32>
    %85 = stablehlo.add %68, %84 : tensor<4xf32>
    %86 = call @norm_1(%85) : (tensor<4xf32>) -> tensor<f32>
    %87 = stablehlo.broadcast_in_dim %86, dims = [] : (tensor<f32>) -> tensor<4xf32>
    %88 = stablehlo.divide %85, %87 : tensor<4xf32>
    %89 = stablehlo.concatenate %88, %69, dim = 0 : (tensor<4xf32>, tensor<3xf32>) -> tensor<7xf32>
    %90 = stablehlo.dot_general %67, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x7xf32>, tensor<7x7xf32>) -> tensor<7x7xf32>
    %91 = stablehlo.transpose %67, dims = [1, 0] : (tensor<7x7xf32>) -> tensor<7x7xf32>
    %92 = stablehlo.dot_general %90, %91, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x7xf32>, tensor<7x7xf32>) -> tensor<7x7xf32>
    %93 = stablehlo.add %92, %cst : tensor<7x7xf32>
    %94 = stablehlo.iota dim = 0 : tensor<7x7xi32>
    %95 = stablehlo.iota dim = 1 : tensor<7x7xi32>
    %c_5 = stablehlo.constant dense<0> : tensor<i32>
    %96 = stablehlo.broadcast_in_dim %c_5, dims = [] : (tensor<i32>) -> tensor<7x7xi32>
    %97 = stablehlo.add %94, %96 : tensor<7x7xi32>
    %98 = stablehlo.compare EQ, %97, %95, SIGNED : (tensor<7x7xi32>, tensor<7x7xi32>) -> tensor<7x7xi1>
    %99 = stablehlo.convert %98 : (tensor<7x7xi1>) -> tensor<7x7xf32>
    %100 = stablehlo.slice %99 [0:7, 0:7] : (tensor<7x7xf32>) -> tensor<7x7xf32>
    %101 = stablehlo.convert %100 : tensor<7x7xf32>
    %102 = stablehlo.slice %89 [0:4] : (tensor<7xf32>) -> tensor<4xf32>
    %103 = stablehlo.slice %101 [0:7, 0:4] : (tensor<7x7xf32>) -> tensor<7x4xf32>
    %104 = stablehlo.slice %102 [0:1] : (tensor<4xf32>) -> tensor<1xf32>
    %105 = stablehlo.slice %103 [0:7, 0:1] : (tensor<7x4xf32>) -> tensor<7x1xf32>
    %106 = stablehlo.reshape %104 : (tensor<1xf32>) -> tensor<f32>
    %107 = stablehlo.reshape %105 : (tensor<7x1xf32>) -> tensor<7xf32>
    %108 = stablehlo.slice %102 [1:2] : (tensor<4xf32>) -> tensor<1xf32>
    %109 = stablehlo.slice %103 [0:7, 1:2] : (tensor<7x4xf32>) -> tensor<7x1xf32>
    %110 = stablehlo.reshape %108 : (tensor<1xf32>) -> tensor<f32>
    %111 = stablehlo.reshape %109 : (tensor<7x1xf32>) -> tensor<7xf32>
    %112 = stablehlo.slice %102 [2:3] : (tensor<4xf32>) -> tensor<1xf32>
    %113 = stablehlo.slice %103 [0:7, 2:3] : (tensor<7x4xf32>) -> tensor<7x1xf32>
    %114 = stablehlo.reshape %112 : (tensor<1xf32>) -> tensor<f32>
    %115 = stablehlo.reshape %113 : (tensor<7x1xf32>) -> tensor<7xf32>
    %116 = stablehlo.slice %102 [3:4] : (tensor<4xf32>) -> tensor<1xf32>
    %117 = stablehlo.slice %103 [0:7, 3:4] : (tensor<7x4xf32>) -> tensor<7x1xf32>
    %118 = stablehlo.reshape %116 : (tensor<1xf32>) -> tensor<f32>
    %119 = stablehlo.reshape %117 : (tensor<7x1xf32>) -> tensor<7xf32>
    %120 = stablehlo.broadcast_in_dim %118, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %121 = stablehlo.multiply %111, %120 : tensor<7xf32>
    %122 = stablehlo.broadcast_in_dim %110, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %123 = stablehlo.multiply %122, %119 : tensor<7xf32>
    %124 = stablehlo.add %121, %123 : tensor<7xf32>
    %125 = stablehlo.broadcast_in_dim %114, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %126 = stablehlo.multiply %107, %125 : tensor<7xf32>
    %127 = stablehlo.broadcast_in_dim %106, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %128 = stablehlo.multiply %127, %115 : tensor<7xf32>
    %129 = stablehlo.add %126, %128 : tensor<7xf32>
    %130 = stablehlo.subtract %124, %129 : tensor<7xf32>
    %cst_6 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %131 = stablehlo.broadcast_in_dim %cst_6, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %132 = stablehlo.multiply %131, %130 : tensor<7xf32>
    %133 = stablehlo.broadcast_in_dim %118, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %134 = stablehlo.multiply %115, %133 : tensor<7xf32>
    %135 = stablehlo.broadcast_in_dim %114, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %136 = stablehlo.multiply %135, %119 : tensor<7xf32>
    %137 = stablehlo.add %134, %136 : tensor<7xf32>
    %138 = stablehlo.broadcast_in_dim %110, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %139 = stablehlo.multiply %107, %138 : tensor<7xf32>
    %140 = stablehlo.broadcast_in_dim %106, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %141 = stablehlo.multiply %140, %111 : tensor<7xf32>
    %142 = stablehlo.add %139, %141 : tensor<7xf32>
    %143 = stablehlo.add %137, %142 : tensor<7xf32>
    %cst_7 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %144 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %145 = stablehlo.multiply %144, %143 : tensor<7xf32>
    %146 = stablehlo.broadcast_in_dim %110, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %147 = stablehlo.multiply %111, %146 : tensor<7xf32>
    %148 = stablehlo.broadcast_in_dim %110, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %149 = stablehlo.multiply %148, %111 : tensor<7xf32>
    %150 = stablehlo.add %147, %149 : tensor<7xf32>
    %151 = stablehlo.broadcast_in_dim %114, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %152 = stablehlo.multiply %115, %151 : tensor<7xf32>
    %153 = stablehlo.broadcast_in_dim %114, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %154 = stablehlo.multiply %153, %115 : tensor<7xf32>
    %155 = stablehlo.add %152, %154 : tensor<7xf32>
    %156 = stablehlo.add %150, %155 : tensor<7xf32>
    %cst_8 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %157 = stablehlo.broadcast_in_dim %cst_8, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %158 = stablehlo.multiply %157, %156 : tensor<7xf32>
    %159 = stablehlo.negate %158 : tensor<7xf32>
    %160 = stablehlo.broadcast_in_dim %132, dims = [1] : (tensor<7xf32>) -> tensor<1x7xf32>
    %161 = stablehlo.broadcast_in_dim %145, dims = [1] : (tensor<7xf32>) -> tensor<1x7xf32>
    %162 = stablehlo.broadcast_in_dim %159, dims = [1] : (tensor<7xf32>) -> tensor<1x7xf32>
    %163 = stablehlo.concatenate %160, %161, %162, dim = 0 : (tensor<1x7xf32>, tensor<1x7xf32>, tensor<1x7xf32>) -> tensor<3x7xf32>
    %cst_9 = stablehlo.constant dense<9.810000e+00> : tensor<f32>
    %164 = stablehlo.broadcast_in_dim %cst_9, dims = [] : (tensor<f32>) -> tensor<3x7xf32>
    %165 = stablehlo.multiply %164, %163 : tensor<3x7xf32>
    %166 = stablehlo.slice %165 [0:3, 0:7] : (tensor<3x7xf32>) -> tensor<3x7xf32>
    %167 = stablehlo.dot_general %166, %93, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<3x7xf32>, tensor<7x7xf32>) -> tensor<3x7xf32>
    %168 = stablehlo.transpose %166, dims = [1, 0] : (tensor<3x7xf32>) -> tensor<7x3xf32>
    %169 = stablehlo.dot_general %167, %168, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<3x7xf32>, tensor<7x3xf32>) -> tensor<3x3xf32>
    %170 = stablehlo.add %169, %cst_0 : tensor<3x3xf32>
    %171 = call @_cholesky(%170) : (tensor<3x3xf32>) -> tensor<3x3xf32>
    %172 = stablehlo.dot_general %166, %93, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<3x7xf32>, tensor<7x7xf32>) -> tensor<3x7xf32>
    %173 = call @_cho_solve(%171, %172) : (tensor<3x3xf32>, tensor<3x7xf32>) -> tensor<3x7xf32>
    %174 = stablehlo.transpose %173, dims = [1, 0] : (tensor<3x7xf32>) -> tensor<7x3xf32>
    %175 = stablehlo.slice %89 [0:4] : (tensor<7xf32>) -> tensor<4xf32>
    %176 = stablehlo.slice %175 [0:1] : (tensor<4xf32>) -> tensor<1xf32>
    %177 = stablehlo.reshape %176 : (tensor<1xf32>) -> tensor<f32>
    %178 = stablehlo.slice %175 [1:2] : (tensor<4xf32>) -> tensor<1xf32>
    %179 = stablehlo.reshape %178 : (tensor<1xf32>) -> tensor<f32>
    %180 = stablehlo.slice %175 [2:3] : (tensor<4xf32>) -> tensor<1xf32>
    %181 = stablehlo.reshape %180 : (tensor<1xf32>) -> tensor<f32>
    %182 = stablehlo.slice %175 [3:4] : (tensor<4xf32>) -> tensor<1xf32>
    %183 = stablehlo.reshape %182 : (tensor<1xf32>) -> tensor<f32>
    %184 = stablehlo.multiply %179, %183 : tensor<f32>
    %185 = stablehlo.multiply %177, %181 : tensor<f32>
    %186 = stablehlo.subtract %184, %185 : tensor<f32>
    %cst_10 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %187 = stablehlo.multiply %cst_10, %186 : tensor<f32>
    %188 = stablehlo.multiply %181, %183 : tensor<f32>
    %189 = stablehlo.multiply %177, %179 : tensor<f32>
    %190 = stablehlo.add %188, %189 : tensor<f32>
    %cst_11 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %191 = stablehlo.multiply %cst_11, %190 : tensor<f32>
    %192 = stablehlo.multiply %179, %179 : tensor<f32>
    %193 = stablehlo.multiply %181, %181 : tensor<f32>
    %194 = stablehlo.add %192, %193 : tensor<f32>
    %cst_12 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %195 = stablehlo.multiply %cst_12, %194 : tensor<f32>
    %cst_13 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %196 = stablehlo.subtract %cst_13, %195 : tensor<f32>
    %197 = stablehlo.broadcast_in_dim %187, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %198 = stablehlo.broadcast_in_dim %191, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %199 = stablehlo.broadcast_in_dim %196, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %200 = stablehlo.concatenate %197, %198, %199, dim = 0 : (tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<3xf32>
    %cst_14 = stablehlo.constant dense<9.810000e+00> : tensor<f32>
    %201 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %202 = stablehlo.multiply %201, %200 : tensor<3xf32>
    %203 = stablehlo.subtract %arg3, %202 : tensor<3xf32>
    %204 = stablehlo.dot_general %174, %203, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x3xf32>, tensor<3xf32>) -> tensor<7xf32>
    %205 = stablehlo.add %89, %204 : tensor<7xf32>
    %206 = stablehlo.iota dim = 0 : tensor<7x7xi32>
    %207 = stablehlo.iota dim = 1 : tensor<7x7xi32>
    %c_15 = stablehlo.constant dense<0> : tensor<i32>
    %208 = stablehlo.broadcast_in_dim %c_15, dims = [] : (tensor<i32>) -> tensor<7x7xi32>
    %209 = stablehlo.add %206, %208 : tensor<7x7xi32>
    %210 = stablehlo.compare EQ, %209, %207, SIGNED : (tensor<7x7xi32>, tensor<7x7xi32>) -> tensor<7x7xi1>
    %211 = stablehlo.convert %210 : (tensor<7x7xi1>) -> tensor<7x7xf32>
    %212 = stablehlo.dot_general %174, %166, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x3xf32>, tensor<3x7xf32>) -> tensor<7x7xf32>
    %213 = stablehlo.subtract %211, %212 : tensor<7x7xf32>
    %214 = stablehlo.dot_general %213, %93, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x7xf32>, tensor<7x7xf32>) -> tensor<7x7xf32>
    %215 = stablehlo.transpose %213, dims = [1, 0] : (tensor<7x7xf32>) -> tensor<7x7xf32>
    %216 = stablehlo.dot_general %214, %215, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x7xf32>, tensor<7x7xf32>) -> tensor<7x7xf32>
    %217 = stablehlo.dot_general %174, %cst_0, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x3xf32>, tensor<3x3xf32>) -> tensor<7x3xf32>
    %218 = stablehlo.transpose %174, dims = [1, 0] : (tensor<7x3xf32>) -> tensor<3x7xf32>
    %219 = stablehlo.dot_general %217, %218, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<7x3xf32>, tensor<3x7xf32>) -> tensor<7x7xf32>
    %220 = stablehlo.add %216, %219 : tensor<7x7xf32>
    %221 = stablehlo.slice %205 [0:4] : (tensor<7xf32>) -> tensor<4xf32>
    %222 = stablehlo.slice %221 [0:1] : (tensor<4xf32>) -> tensor<1xf32>
    %223 = stablehlo.reshape %222 : (tensor<1xf32>) -> tensor<f32>
    %224 = stablehlo.slice %221 [1:2] : (tensor<4xf32>) -> tensor<1xf32>
    %225 = stablehlo.reshape %224 : (tensor<1xf32>) -> tensor<f32>
    %226 = stablehlo.slice %221 [2:3] : (tensor<4xf32>) -> tensor<1xf32>
    %227 = stablehlo.reshape %226 : (tensor<1xf32>) -> tensor<f32>
    %228 = stablehlo.slice %221 [3:4] : (tensor<4xf32>) -> tensor<1xf32>
    %229 = stablehlo.reshape %228 : (tensor<1xf32>) -> tensor<f32>
    %230 = stablehlo.multiply %225, %229 : tensor<f32>
    %231 = stablehlo.multiply %223, %227 : tensor<f32>
    %232 = stablehlo.subtract %230, %231 : tensor<f32>
    %cst_16 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %233 = stablehlo.multiply %cst_16, %232 : tensor<f32>
    %234 = stablehlo.multiply %227, %229 : tensor<f32>
    %235 = stablehlo.multiply %223, %225 : tensor<f32>
    %236 = stablehlo.add %234, %235 : tensor<f32>
    %cst_17 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %237 = stablehlo.multiply %cst_17, %236 : tensor<f32>
    %238 = stablehlo.multiply %225, %225 : tensor<f32>
    %239 = stablehlo.multiply %227, %227 : tensor<f32>
    %240 = stablehlo.add %238, %239 : tensor<f32>
    %cst_18 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %241 = stablehlo.multiply %cst_18, %240 : tensor<f32>
    %cst_19 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %242 = stablehlo.subtract %cst_19, %241 : tensor<f32>
    %243 = stablehlo.broadcast_in_dim %233, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %244 = stablehlo.broadcast_in_dim %237, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %245 = stablehlo.broadcast_in_dim %242, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %246 = stablehlo.concatenate %243, %244, %245, dim = 0 : (tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<3xf32>
    %cst_20 = stablehlo.constant dense<9.810000e+00> : tensor<f32>
    %247 = stablehlo.broadcast_in_dim %cst_20, dims = [] : (tensor<f32>) -> tensor<3xf32>
    %248 = stablehlo.multiply %247, %246 : tensor<3xf32>
    %249 = stablehlo.slice %248 [0:1] : (tensor<3xf32>) -> tensor<1xf32>
    %250 = stablehlo.reshape %249 : (tensor<1xf32>) -> tensor<f32>
    %251 = stablehlo.slice %248 [1:2] : (tensor<3xf32>) -> tensor<1xf32>
    %252 = stablehlo.reshape %251 : (tensor<1xf32>) -> tensor<f32>
    %253 = stablehlo.slice %248 [2:3] : (tensor<3xf32>) -> tensor<1xf32>
    %254 = stablehlo.reshape %253 : (tensor<1xf32>) -> tensor<f32>
    %255 = stablehlo.atan2 %252, %254 : tensor<f32>
    %256 = stablehlo.negate %250 : tensor<f32>
    %257 = call @hypot(%252, %254) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %258 = stablehlo.atan2 %256, %257 : tensor<f32>
    %259 = stablehlo.broadcast_in_dim %255, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %260 = stablehlo.broadcast_in_dim %258, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %261 = stablehlo.concatenate %259, %260, dim = 0 : (tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32>
    return %205, %220, %261 : tensor<7xf32>, tensor<7x7xf32>, tensor<2xf32>
  }
  func.func private @cross(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>, %arg2: tensor<7x3xf32>, %arg3: tensor<7x3xf32>) -> (tensor<3xf32>, tensor<7x3xf32>) {
    %0 = stablehlo.slice %arg0 [0:1] : (tensor<3xf32>) -> tensor<1xf32>
    %1 = stablehlo.slice %arg2 [0:7, 0:1] : (tensor<7x3xf32>) -> tensor<7x1xf32>
    %2 = stablehlo.reshape %0 : (tensor<1xf32>) -> tensor<f32>
    %3 = stablehlo.reshape %1 : (tensor<7x1xf32>) -> tensor<7xf32>
    %4 = stablehlo.slice %arg0 [1:2] : (tensor<3xf32>) -> tensor<1xf32>
    %5 = stablehlo.slice %arg2 [0:7, 1:2] : (tensor<7x3xf32>) -> tensor<7x1xf32>
    %6 = stablehlo.reshape %4 : (tensor<1xf32>) -> tensor<f32>
    %7 = stablehlo.reshape %5 : (tensor<7x1xf32>) -> tensor<7xf32>
    %8 = stablehlo.slice %arg0 [2:3] : (tensor<3xf32>) -> tensor<1xf32>
    %9 = stablehlo.slice %arg2 [0:7, 2:3] : (tensor<7x3xf32>) -> tensor<7x1xf32>
    %10 = stablehlo.reshape %8 : (tensor<1xf32>) -> tensor<f32>
    %11 = stablehlo.reshape %9 : (tensor<7x1xf32>) -> tensor<7xf32>
    %12 = stablehlo.slice %arg1 [0:1] : (tensor<3xf32>) -> tensor<1xf32>
    %13 = stablehlo.slice %arg3 [0:7, 0:1] : (tensor<7x3xf32>) -> tensor<7x1xf32>
    %14 = stablehlo.reshape %12 : (tensor<1xf32>) -> tensor<f32>
    %15 = stablehlo.reshape %13 : (tensor<7x1xf32>) -> tensor<7xf32>
    %16 = stablehlo.slice %arg1 [1:2] : (tensor<3xf32>) -> tensor<1xf32>
    %17 = stablehlo.slice %arg3 [0:7, 1:2] : (tensor<7x3xf32>) -> tensor<7x1xf32>
    %18 = stablehlo.reshape %16 : (tensor<1xf32>) -> tensor<f32>
    %19 = stablehlo.reshape %17 : (tensor<7x1xf32>) -> tensor<7xf32>
    %20 = stablehlo.slice %arg1 [2:3] : (tensor<3xf32>) -> tensor<1xf32>
    %21 = stablehlo.slice %arg3 [0:7, 2:3] : (tensor<7x3xf32>) -> tensor<7x1xf32>
    %22 = stablehlo.reshape %20 : (tensor<1xf32>) -> tensor<f32>
    %23 = stablehlo.reshape %21 : (tensor<7x1xf32>) -> tensor<7xf32>
    %24 = stablehlo.multiply %6, %22 : tensor<f32>
    %25 = stablehlo.broadcast_in_dim %22, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %26 = stablehlo.multiply %7, %25 : tensor<7xf32>
    %27 = stablehlo.broadcast_in_dim %6, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %28 = stablehlo.multiply %27, %23 : tensor<7xf32>
    %29 = stablehlo.add %26, %28 : tensor<7xf32>
    %30 = stablehlo.multiply %10, %18 : tensor<f32>
    %31 = stablehlo.broadcast_in_dim %18, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %32 = stablehlo.multiply %11, %31 : tensor<7xf32>
    %33 = stablehlo.broadcast_in_dim %10, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %34 = stablehlo.multiply %33, %19 : tensor<7xf32>
    %35 = stablehlo.add %32, %34 : tensor<7xf32>
    %36 = stablehlo.subtract %24, %30 : tensor<f32>
    %37 = stablehlo.subtract %29, %35 : tensor<7xf32>
    %38 = stablehlo.multiply %10, %14 : tensor<f32>
    %39 = stablehlo.broadcast_in_dim %14, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %40 = stablehlo.multiply %11, %39 : tensor<7xf32>
    %41 = stablehlo.broadcast_in_dim %10, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %42 = stablehlo.multiply %41, %15 : tensor<7xf32>
    %43 = stablehlo.add %40, %42 : tensor<7xf32>
    %44 = stablehlo.multiply %2, %22 : tensor<f32>
    %45 = stablehlo.broadcast_in_dim %22, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %46 = stablehlo.multiply %3, %45 : tensor<7xf32>
    %47 = stablehlo.broadcast_in_dim %2, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %48 = stablehlo.multiply %47, %23 : tensor<7xf32>
    %49 = stablehlo.add %46, %48 : tensor<7xf32>
    %50 = stablehlo.subtract %38, %44 : tensor<f32>
    %51 = stablehlo.subtract %43, %49 : tensor<7xf32>
    %52 = stablehlo.multiply %2, %18 : tensor<f32>
    %53 = stablehlo.broadcast_in_dim %18, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %54 = stablehlo.multiply %3, %53 : tensor<7xf32>
    %55 = stablehlo.broadcast_in_dim %2, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %56 = stablehlo.multiply %55, %19 : tensor<7xf32>
    %57 = stablehlo.add %54, %56 : tensor<7xf32>
    %58 = stablehlo.multiply %6, %14 : tensor<f32>
    %59 = stablehlo.broadcast_in_dim %14, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %60 = stablehlo.multiply %7, %59 : tensor<7xf32>
    %61 = stablehlo.broadcast_in_dim %6, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %62 = stablehlo.multiply %61, %15 : tensor<7xf32>
    %63 = stablehlo.add %60, %62 : tensor<7xf32>
    %64 = stablehlo.subtract %52, %58 : tensor<f32>
    %65 = stablehlo.subtract %57, %63 : tensor<7xf32>
    %66 = stablehlo.broadcast_in_dim %36, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %67 = stablehlo.broadcast_in_dim %37, dims = [0] : (tensor<7xf32>) -> tensor<7x1xf32>
    %68 = stablehlo.broadcast_in_dim %50, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %69 = stablehlo.broadcast_in_dim %51, dims = [0] : (tensor<7xf32>) -> tensor<7x1xf32>
    %70 = stablehlo.broadcast_in_dim %64, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %71 = stablehlo.broadcast_in_dim %65, dims = [0] : (tensor<7xf32>) -> tensor<7x1xf32>
    %72 = stablehlo.concatenate %66, %68, %70, dim = 0 : (tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<3xf32>
    %73 = stablehlo.concatenate %67, %69, %71, dim = 1 : (tensor<7x1xf32>, tensor<7x1xf32>, tensor<7x1xf32>) -> tensor<7x3xf32>
    return %72, %73 : tensor<3xf32>, tensor<7x3xf32>
  }
  func.func private @norm(%arg0: tensor<4xf32>, %arg1: tensor<7x4xf32>) -> (tensor<f32>, tensor<7xf32>) {
    %0 = stablehlo.multiply %arg0, %arg0 : tensor<4xf32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [1] : (tensor<4xf32>) -> tensor<1x4xf32>
    %2 = stablehlo.broadcast_in_dim %1, dims = [0, 1] : (tensor<1x4xf32>) -> tensor<7x4xf32>
    %3 = stablehlo.multiply %arg1, %2 : tensor<7x4xf32>
    %4 = stablehlo.broadcast_in_dim %arg0, dims = [1] : (tensor<4xf32>) -> tensor<1x4xf32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<1x4xf32>) -> tensor<7x4xf32>
    %6 = stablehlo.multiply %5, %arg1 : tensor<7x4xf32>
    %7 = stablehlo.add %3, %6 : tensor<7x4xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %9 = stablehlo.reduce(%7 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<7x4xf32>, tensor<f32>) -> tensor<7xf32>
    %10 = stablehlo.sqrt %8 : tensor<f32>
    %cst_1 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %11 = stablehlo.divide %cst_1, %10 : tensor<f32>
    %12 = stablehlo.broadcast_in_dim %11, dims = [] : (tensor<f32>) -> tensor<7xf32>
    %13 = stablehlo.multiply %9, %12 : tensor<7xf32>
    return %10, %13 : tensor<f32>, tensor<7xf32>
  }
  func.func private @cross_0(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> tensor<3xf32> {
    %0 = stablehlo.slice %arg0 [0:1] : (tensor<3xf32>) -> tensor<1xf32>
    %1 = stablehlo.reshape %0 : (tensor<1xf32>) -> tensor<f32>
    %2 = stablehlo.slice %arg0 [1:2] : (tensor<3xf32>) -> tensor<1xf32>
    %3 = stablehlo.reshape %2 : (tensor<1xf32>) -> tensor<f32>
    %4 = stablehlo.slice %arg0 [2:3] : (tensor<3xf32>) -> tensor<1xf32>
    %5 = stablehlo.reshape %4 : (tensor<1xf32>) -> tensor<f32>
    %6 = stablehlo.slice %arg1 [0:1] : (tensor<3xf32>) -> tensor<1xf32>
    %7 = stablehlo.reshape %6 : (tensor<1xf32>) -> tensor<f32>
    %8 = stablehlo.slice %arg1 [1:2] : (tensor<3xf32>) -> tensor<1xf32>
    %9 = stablehlo.reshape %8 : (tensor<1xf32>) -> tensor<f32>
    %10 = stablehlo.slice %arg1 [2:3] : (tensor<3xf32>) -> tensor<1xf32>
    %11 = stablehlo.reshape %10 : (tensor<1xf32>) -> tensor<f32>
    %12 = stablehlo.multiply %3, %11 : tensor<f32>
    %13 = stablehlo.multiply %5, %9 : tensor<f32>
    %14 = stablehlo.subtract %12, %13 : tensor<f32>
    %15 = stablehlo.multiply %5, %7 : tensor<f32>
    %16 = stablehlo.multiply %1, %11 : tensor<f32>
    %17 = stablehlo.subtract %15, %16 : tensor<f32>
    %18 = stablehlo.multiply %1, %9 : tensor<f32>
    %19 = stablehlo.multiply %3, %7 : tensor<f32>
    %20 = stablehlo.subtract %18, %19 : tensor<f32>
    %21 = stablehlo.broadcast_in_dim %14, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %22 = stablehlo.broadcast_in_dim %17, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %23 = stablehlo.broadcast_in_dim %20, dims = [] : (tensor<f32>) -> tensor<1xf32>
    %24 = stablehlo.concatenate %21, %22, %23, dim = 0 : (tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<3xf32>
    return %24 : tensor<3xf32>
  }
  func.func private @norm_1(%arg0: tensor<4xf32>) -> tensor<f32> {
    %0 = stablehlo.multiply %arg0, %arg0 : tensor<4xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
    %2 = stablehlo.sqrt %1 : tensor<f32>
    return %2 : tensor<f32>
  }
  func.func private @_cholesky(%arg0: tensor<3x3xf32>) -> tensor<3x3xf32> {
    %0 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<3x3xf32>) -> tensor<3x3xf32>
    %1:2 = stablehlo.custom_call @lapack_spotrf_ffi(%0) {backend_config = "", mhlo.backend_config = {uplo = 76 : ui8}, mhlo.frontend_attributes = {num_batch_dims = "0"}, operand_layouts = [dense<[0, 1]> : tensor<2xindex>], output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [0], operand_index = 0, operand_tuple_indices = []>], result_layouts = [dense<[0, 1]> : tensor<2xindex>, dense<> : tensor<0xindex>], sdy.sharding_rule = #sdy.op_sharding_rule<([i, j])->([k, l], []) {i=3, j=3, k=3, l=3}, custom>} : (tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<i32>)
    %c = stablehlo.constant dense<0> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<i32>
    %3 = stablehlo.compare EQ, %1#1, %2, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %4 = stablehlo.broadcast_in_dim %3, dims = [] : (tensor<i1>) -> tensor<1x1xi1>
    %cst = stablehlo.constant dense<0x7FC00000> : tensor<f32>
    %5 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<3x3xf32>
    %6 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<1x1xi1>) -> tensor<3x3xi1>
    %7 = stablehlo.select %6, %1#0, %5 : tensor<3x3xi1>, tensor<3x3xf32>
    %8 = stablehlo.iota dim = 0 : tensor<3x3xi32>
    %c_0 = stablehlo.constant dense<0> : tensor<i32>
    %9 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<3x3xi32>
    %10 = stablehlo.add %8, %9 : tensor<3x3xi32>
    %11 = stablehlo.iota dim = 1 : tensor<3x3xi32>
    %12 = stablehlo.compare GE, %10, %11, SIGNED : (tensor<3x3xi32>, tensor<3x3xi32>) -> tensor<3x3xi1>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %13 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<3x3xf32>
    %14 = stablehlo.select %12, %7, %13 : tensor<3x3xi1>, tensor<3x3xf32>
    %15 = stablehlo.transpose %14, dims = [1, 0] : (tensor<3x3xf32>) -> tensor<3x3xf32>
    return %15 : tensor<3x3xf32>
  }
  func.func private @_cho_solve(%arg0: tensor<3x3xf32>, %arg1: tensor<3x7xf32>) -> tensor<3x7xf32> {
    %0 = stablehlo.custom_call @lapack_strsm_ffi(%arg0, %arg1) {backend_config = "", mhlo.backend_config = {diag = 78 : ui8, side = 76 : ui8, trans_x = 84 : ui8, uplo = 85 : ui8}, mhlo.frontend_attributes = {num_batch_dims = "0"}, operand_layouts = [dense<[0, 1]> : tensor<2xindex>, dense<[0, 1]> : tensor<2xindex>], output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 1, operand_tuple_indices = []>], result_layouts = [dense<[0, 1]> : tensor<2xindex>], sdy.sharding_rule = #sdy.op_sharding_rule<([i, j], [k, l])->([m, n]) {i=3, j=3, k=3, l=7, m=3, n=7}, custom>} : (tensor<3x3xf32>, tensor<3x7xf32>) -> tensor<3x7xf32>
    %1 = stablehlo.custom_call @lapack_strsm_ffi(%arg0, %0) {backend_config = "", mhlo.backend_config = {diag = 78 : ui8, side = 76 : ui8, trans_x = 78 : ui8, uplo = 85 : ui8}, mhlo.frontend_attributes = {num_batch_dims = "0"}, operand_layouts = [dense<[0, 1]> : tensor<2xindex>, dense<[0, 1]> : tensor<2xindex>], output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 1, operand_tuple_indices = []>], result_layouts = [dense<[0, 1]> : tensor<2xindex>], sdy.sharding_rule = #sdy.op_sharding_rule<([i, j], [k, l])->([m, n]) {i=3, j=3, k=3, l=7, m=3, n=7}, custom>} : (tensor<3x3xf32>, tensor<3x7xf32>) -> tensor<3x7xf32>
    return %1 : tensor<3x7xf32>
  }
  func.func private @hypot(%arg0: tensor<f32>, %arg1: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.abs %arg0 : tensor<f32>
    %1 = stablehlo.abs %arg1 : tensor<f32>
    %cst = stablehlo.constant dense<0x7F800000> : tensor<f32>
    %2 = stablehlo.compare EQ, %0, %cst, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %cst_0 = stablehlo.constant dense<0x7F800000> : tensor<f32>
    %3 = stablehlo.compare EQ, %1, %cst_0, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %4 = stablehlo.or %2, %3 : tensor<i1>
    %5 = stablehlo.maximum %0, %1 : tensor<f32>
    %6 = stablehlo.minimum %0, %1 : tensor<f32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %7 = stablehlo.compare EQ, %5, %cst_1, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = stablehlo.compare EQ, %5, %cst_2, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %cst_3 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %9 = call @_where(%8, %cst_3, %5) : (tensor<i1>, tensor<f32>, tensor<f32>) -> tensor<f32>
    %10 = stablehlo.divide %6, %9 : tensor<f32>
    %11 = chlo.square %10 : tensor<f32> -> tensor<f32>
    %cst_4 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %12 = stablehlo.add %cst_4, %11 : tensor<f32>
    %13 = stablehlo.sqrt %12 : tensor<f32>
    %14 = stablehlo.multiply %5, %13 : tensor<f32>
    %15 = call @_where(%7, %5, %14) : (tensor<i1>, tensor<f32>, tensor<f32>) -> tensor<f32>
    %cst_5 = stablehlo.constant dense<0x7F800000> : tensor<f32>
    %16 = call @_where(%4, %cst_5, %15) : (tensor<i1>, tensor<f32>, tensor<f32>) -> tensor<f32>
    return %16 : tensor<f32>
  }
  func.func private @_where(%arg0: tensor<i1>, %arg1: tensor<f32>, %arg2: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<i1>, tensor<f32>
    return %0 : tensor<f32>
  }
}
