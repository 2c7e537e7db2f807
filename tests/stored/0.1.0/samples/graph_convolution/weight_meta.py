class Program_weight_tensor_meta_L_edges_:
    name = "L_edges_"
    shape = [2, 30]
    dtype = "torch.int64"
    device = "cpu"
    mean = None
    std = None
    data = [12, 6, 0, 19, 14, 9, 0, 15, 4, 7, 11, 11, 18, 4, 11, 3, 1, 8, 8, 9, 15, 16, 16, 5, 17, 0, 5, 0, 19, 19, 10, 10, 11, 8, 4, 12, 1, 16, 11, 13, 19, 1, 12, 2, 15, 8, 6, 13, 14, 8, 18, 14, 16, 14, 4, 3, 4, 14, 14, 6]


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
