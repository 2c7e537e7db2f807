class Program_weight_tensor_meta_L_args_0_:
    name = "L_args_0_"
    shape = [8, 8]
    dtype = "torch.bfloat16"
    device = "cpu"
    mean = 5.139
    std = 91.87
    data = None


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
