class Program_weight_tensor_meta_L_fn_modules_0_parameters_weight_:
    name = "L_fn_modules_0_parameters_weight_"
    shape = [8, 8]
    dtype = "torch.bfloat16"
    device = "cpu"
    mean = -0.02103
    std = 0.2001
    data = None


class Program_weight_tensor_meta_L_fn_modules_0_parameters_bias_:
    name = "L_fn_modules_0_parameters_bias_"
    shape = [8]
    dtype = "torch.bfloat16"
    device = "cpu"
    mean = 0.05021
    std = 0.1873
    data = [0.19409092, -0.04462458, 0.013499214, 0.08191998, 0.21933624, 0.33947986, -0.27245656, -0.12956661]


class Program_weight_tensor_meta_L_args_0_:
    name = "L_args_0_"
    shape = [8, 8]
    dtype = "torch.bfloat16"
    device = "cpu"
    mean = 5.139
    std = 91.87
    data = None


class Program_weight_tensor_meta_L_fn_modules_1_parameters_weight_:
    name = "L_fn_modules_1_parameters_weight_"
    shape = [8, 8]
    dtype = "torch.bfloat16"
    device = "cpu"
    mean = 1.578
    std = 1518.0
    data = None


class Program_weight_tensor_meta_L_fn_modules_1_parameters_bias_:
    name = "L_fn_modules_1_parameters_bias_"
    shape = [8]
    dtype = "torch.bfloat16"
    device = "cpu"
    mean = 0.1432
    std = 0.1452
    data = [0.0098260315, -0.030500662, 0.07155262, 0.2248032, 0.3349021, 0.22452617, 0.33566836, -0.025569566]


class Program_weight_tensor_meta_L_fn_modules_2_parameters_weight_:
    name = "L_fn_modules_2_parameters_weight_"
    shape = [8]
    dtype = "torch.bfloat16"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]


class Program_weight_tensor_meta_L_fn_modules_2_parameters_bias_:
    name = "L_fn_modules_2_parameters_bias_"
    shape = [8]
    dtype = "torch.bfloat16"
    device = "cpu"
    mean = 0.0
    std = 0.0
    data = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
