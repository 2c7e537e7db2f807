class Program_weight_tensor_meta_L_features_:
    name = "L_features_"
    shape = [1, 64, 8, 8]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.004472
    std = 1.006
    data = None


class Program_weight_tensor_meta_L_self_buffers_projection_:
    name = "L_self_buffers_projection_"
    shape = [2, 32]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.3708
    std = 4.169
    data = None


class Program_weight_tensor_meta_L_self_parameters_tokens_:
    name = "L_self_parameters_tokens_"
    shape = [1, 4, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.01759
    std = 0.89
    data = None


class Program_weight_tensor_meta_L_self_modules_to_image_modules_query_parameters_weight_:
    name = "L_self_modules_to_image_modules_query_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.001018
    std = 0.07187
    data = None


class Program_weight_tensor_meta_L_self_modules_to_image_modules_query_parameters_bias_:
    name = "L_self_modules_to_image_modules_query_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0122
    std = 0.06947
    data = None


class Program_weight_tensor_meta_L_self_modules_to_image_modules_key_parameters_weight_:
    name = "L_self_modules_to_image_modules_key_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.001088
    std = 0.07212
    data = None


class Program_weight_tensor_meta_L_self_modules_to_image_modules_key_parameters_bias_:
    name = "L_self_modules_to_image_modules_key_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.01084
    std = 0.06907
    data = None


class Program_weight_tensor_meta_L_self_modules_to_image_modules_value_parameters_weight_:
    name = "L_self_modules_to_image_modules_value_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.001195
    std = 0.07278
    data = None


class Program_weight_tensor_meta_L_self_modules_to_image_modules_value_parameters_bias_:
    name = "L_self_modules_to_image_modules_value_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.00393
    std = 0.06996
    data = None


class Program_weight_tensor_meta_L_self_modules_to_image_modules_out_parameters_weight_:
    name = "L_self_modules_to_image_modules_out_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.001017
    std = 0.07207
    data = None


class Program_weight_tensor_meta_L_self_modules_to_image_modules_out_parameters_bias_:
    name = "L_self_modules_to_image_modules_out_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.004041
    std = 0.07666
    data = None


class Program_weight_tensor_meta_L_self_modules_token_norm_parameters_weight_:
    name = "L_self_modules_token_norm_parameters_weight_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_token_norm_parameters_bias_:
    name = "L_self_modules_token_norm_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_to_tokens_modules_query_parameters_weight_:
    name = "L_self_modules_to_tokens_modules_query_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.000367
    std = 0.0718
    data = None


class Program_weight_tensor_meta_L_self_modules_to_tokens_modules_query_parameters_bias_:
    name = "L_self_modules_to_tokens_modules_query_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.002861
    std = 0.06884
    data = None


class Program_weight_tensor_meta_L_self_modules_to_tokens_modules_key_parameters_weight_:
    name = "L_self_modules_to_tokens_modules_key_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -8.088e-05
    std = 0.07204
    data = None


class Program_weight_tensor_meta_L_self_modules_to_tokens_modules_key_parameters_bias_:
    name = "L_self_modules_to_tokens_modules_key_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.006453
    std = 0.06813
    data = None


class Program_weight_tensor_meta_L_self_modules_to_tokens_modules_value_parameters_weight_:
    name = "L_self_modules_to_tokens_modules_value_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.002618
    std = 0.07119
    data = None


class Program_weight_tensor_meta_L_self_modules_to_tokens_modules_value_parameters_bias_:
    name = "L_self_modules_to_tokens_modules_value_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.002426
    std = 0.06828
    data = None


class Program_weight_tensor_meta_L_self_modules_to_tokens_modules_out_parameters_weight_:
    name = "L_self_modules_to_tokens_modules_out_parameters_weight_"
    shape = [64, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0001754
    std = 0.07236
    data = None


class Program_weight_tensor_meta_L_self_modules_to_tokens_modules_out_parameters_bias_:
    name = "L_self_modules_to_tokens_modules_out_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.005281
    std = 0.07648
    data = None


class Program_weight_tensor_meta_L_self_modules_image_norm_parameters_weight_:
    name = "L_self_modules_image_norm_parameters_weight_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_image_norm_parameters_bias_:
    name = "L_self_modules_image_norm_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_upscale_parameters_weight_:
    name = "L_self_modules_upscale_parameters_weight_"
    shape = [64, 64, 2, 2]
    dtype = "torch.float32"
    device = "cpu"
    mean = -6.692e-05
    std = 0.0359
    data = None


class Program_weight_tensor_meta_L_self_modules_upscale_parameters_bias_:
    name = "L_self_modules_upscale_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.01366
    std = 0.03315
    data = None


class Program_weight_tensor_meta_L_self_modules_mlp_modules_0_parameters_weight_:
    name = "L_self_modules_mlp_modules_0_parameters_weight_"
    shape = [128, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.0006897
    std = 0.07203
    data = None


class Program_weight_tensor_meta_L_self_modules_mlp_modules_0_parameters_bias_:
    name = "L_self_modules_mlp_modules_0_parameters_bias_"
    shape = [128]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.006678
    std = 0.07421
    data = None


class Program_weight_tensor_meta_L_self_modules_mlp_modules_2_parameters_weight_:
    name = "L_self_modules_mlp_modules_2_parameters_weight_"
    shape = [64, 128]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.0008976
    std = 0.05094
    data = None


class Program_weight_tensor_meta_L_self_modules_mlp_modules_2_parameters_bias_:
    name = "L_self_modules_mlp_modules_2_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0003684
    std = 0.0457
    data = None
