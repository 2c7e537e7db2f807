class Program_weight_tensor_meta_L_edges_:
    name = "L_edges_"
    shape = [2, 30]
    dtype = "torch.int64"
    device = "cpu"
    mean = None
    std = None
    data = None
    min_val = 0
    max_val = 19


class Program_weight_tensor_meta_L_nodes_:
    name = "L_nodes_"
    shape = [20, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.03113
    std = 0.9984
    data = None


class Program_weight_tensor_meta_L_self_modules_message_parameters_weight_:
    name = "L_self_modules_message_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.001185
    std = 0.07182
    data = None


class Program_weight_tensor_meta_L_self_modules_message_parameters_bias_:
    name = "L_self_modules_message_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.001921
    std = 0.0712
    data = None


class Program_weight_tensor_meta_L_self_modules_update_parameters_weight_:
    name = "L_self_modules_update_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0003973
    std = 0.07193
    data = None


class Program_weight_tensor_meta_L_self_modules_update_parameters_bias_:
    name = "L_self_modules_update_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0118
    std = 0.06996
    data = None
