class Program_weight_tensor_meta_input_1:
    name = "input_1"
    shape = [8, 8]
    dtype = "torch.float32"
    device = "cpu"
    mean = -4.325
    std = 47.48
    data = None


class Program_weight_tensor_meta_L_fn_modules_1_parameters_weight_:
    name = "L_fn_modules_1_parameters_weight_"
    shape = [8, 8]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.578
    std = 1518.0
    data = None


class Program_weight_tensor_meta_L_fn_modules_1_parameters_bias_:
    name = "L_fn_modules_1_parameters_bias_"
    shape = [8]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.1432
    std = 0.1452
    data = [0.0098260315, -0.030500662, 0.07155262, 0.2248032, 0.3349021, 0.22452617, 0.33566836, -0.025569566]
