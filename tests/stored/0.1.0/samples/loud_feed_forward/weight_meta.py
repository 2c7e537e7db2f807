class Program_weight_tensor_meta_L_self_modules_before_modules_0_parameters_weight_:
    name = "L_self_modules_before_modules_0_parameters_weight_"
    shape = [128, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.0002486
    std = 0.0719
    data = None


class Program_weight_tensor_meta_L_self_modules_before_modules_0_parameters_bias_:
    name = "L_self_modules_before_modules_0_parameters_bias_"
    shape = [128]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.002448
    std = 0.06973
    data = None


class Program_weight_tensor_meta_L_x_:
    name = "L_x_"
    shape = [2, 12, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -1.808
    std = 50.14
    data = None


class Program_weight_tensor_meta_L_self_modules_before_modules_2_parameters_weight_:
    name = "L_self_modules_before_modules_2_parameters_weight_"
    shape = [64, 128]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0008158
    std = 0.05132
    data = None


class Program_weight_tensor_meta_L_self_modules_before_modules_2_parameters_bias_:
    name = "L_self_modules_before_modules_2_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.001283
    std = 0.04961
    data = None


class Program_weight_tensor_meta_L_self_modules_loud_parameters_weight_:
    name = "L_self_modules_loud_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 3.273
    std = 395.2
    data = None


class Program_weight_tensor_meta_L_self_modules_loud_parameters_bias_:
    name = "L_self_modules_loud_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.01228
    std = 0.07158
    data = None


class Program_weight_tensor_meta_L_self_modules_norm_parameters_weight_:
    name = "L_self_modules_norm_parameters_weight_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_norm_parameters_bias_:
    name = "L_self_modules_norm_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0
    std = 0.0
    data = None
    min_val = 0
