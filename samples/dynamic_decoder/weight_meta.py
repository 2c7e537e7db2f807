class Program_weight_tensor_meta_L_ids_:
    name = "L_ids_"
    shape = [3, 10]
    dtype = "torch.int64"
    device = "cpu"
    mean = None
    std = None
    data = None
    min_val = 1
    max_val = 485


class Program_weight_tensor_meta_L_self_modules_embedding_parameters_weight_:
    name = "L_self_modules_embedding_parameters_weight_"
    shape = [500, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.01338
    std = 1.0
    data = None


class Program_weight_tensor_meta_L_self_modules_attention_modules_query_parameters_weight_:
    name = "L_self_modules_attention_modules_query_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.0006396
    std = 0.07192
    data = None


class Program_weight_tensor_meta_L_self_modules_attention_modules_query_parameters_bias_:
    name = "L_self_modules_attention_modules_query_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.001589
    std = 0.06568
    data = None


class Program_weight_tensor_meta_L_self_modules_attention_modules_key_parameters_weight_:
    name = "L_self_modules_attention_modules_key_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.307e-05
    std = 0.07219
    data = None


class Program_weight_tensor_meta_L_self_modules_attention_modules_key_parameters_bias_:
    name = "L_self_modules_attention_modules_key_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.001705
    std = 0.07949
    data = None


class Program_weight_tensor_meta_L_self_modules_attention_modules_value_parameters_weight_:
    name = "L_self_modules_attention_modules_value_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.0002556
    std = 0.07179
    data = None


class Program_weight_tensor_meta_L_self_modules_attention_modules_value_parameters_bias_:
    name = "L_self_modules_attention_modules_value_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.000377
    std = 0.06872
    data = None


class Program_weight_tensor_meta_L_self_modules_attention_modules_out_parameters_weight_:
    name = "L_self_modules_attention_modules_out_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.001944
    std = 0.07216
    data = None


class Program_weight_tensor_meta_L_self_modules_attention_modules_out_parameters_bias_:
    name = "L_self_modules_attention_modules_out_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.01777
    std = 0.07178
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


class Program_weight_tensor_meta_L_self_modules_head_parameters_weight_:
    name = "L_self_modules_head_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0008538
    std = 0.07231
    data = None


class Program_weight_tensor_meta_L_self_modules_head_parameters_bias_:
    name = "L_self_modules_head_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.007448
    std = 0.06719
    data = None
