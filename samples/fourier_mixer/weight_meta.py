class Program_weight_tensor_meta_L_self_modules_project_parameters_weight_:
    name = "L_self_modules_project_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.001185
    std = 0.07182
    data = None


class Program_weight_tensor_meta_L_self_modules_project_parameters_bias_:
    name = "L_self_modules_project_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.001921
    std = 0.0712
    data = None


class Program_weight_tensor_meta_L_x_:
    name = "L_x_"
    shape = [2, 12, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.007667
    std = 0.9733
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


class Program_weight_tensor_meta_L_self_modules_mlp_modules_0_parameters_weight_:
    name = "L_self_modules_mlp_modules_0_parameters_weight_"
    shape = [128, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.001194
    std = 0.0722
    data = None


class Program_weight_tensor_meta_L_self_modules_mlp_modules_0_parameters_bias_:
    name = "L_self_modules_mlp_modules_0_parameters_bias_"
    shape = [128]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.002434
    std = 0.07429
    data = None


class Program_weight_tensor_meta_L_self_modules_mlp_modules_2_parameters_weight_:
    name = "L_self_modules_mlp_modules_2_parameters_weight_"
    shape = [64, 128]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0003047
    std = 0.05097
    data = None


class Program_weight_tensor_meta_L_self_modules_mlp_modules_2_parameters_bias_:
    name = "L_self_modules_mlp_modules_2_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.008683
    std = 0.05061
    data = None
