class Program_weight_tensor_meta_L_ids_:
    name = "L_ids_"
    shape = [1, 320]
    dtype = "torch.int64"
    device = "cpu"
    mean = None
    std = None
    data = [450, 282, 1, 181, 70, 103, 384, 424, 110, 149, 69, 330, 270, 294, 451, 438, 464, 438, 100, 121, 331, 230, 378, 415, 105, 118, 25, 398, 55, 270, 487, 372, 276, 375, 449, 404, 227, 125, 107, 174, 449, 385, 258, 24, 440, 418, 432, 482, 31, 112, 210, 310, 24, 207, 17, 179, 213, 185, 77, 103, 471, 422, 82, 107, 367, 283, 92, 371, 145, 397, 324, 348, 287, 228, 250, 47, 174, 113, 443, 437, 273, 399, 0, 141, 235, 210, 316, 244, 181, 424, 437, 114, 358, 360, 400, 472, 263, 424, 259, 236, 135, 119, 492, 188, 227, 200, 163, 405, 365, 301, 103, 97, 46, 326, 99, 486, 187, 138, 324, 110, 352, 346, 435, 385, 341, 233, 249, 268, 44, 41, 158, 403, 119, 328, 387, 417, 307, 95, 376, 21, 234, 444, 37, 468, 140, 188, 262, 241, 154, 0, 375, 371, 172, 310, 469, 271, 158, 356, 74, 372, 324, 177, 447, 145, 127, 342, 366, 260, 178, 183, 24, 456, 375, 438, 282, 251, 229, 485, 412, 272, 334, 497, 347, 7, 95, 118, 160, 256, 16, 480, 355, 67, 232, 171, 104, 17, 201, 278, 424, 444, 190, 365, 310, 419, 213, 162, 59, 380, 213, 144, 283, 88, 266, 43, 52, 409, 303, 358, 497, 335, 124, 253, 291, 259, 485, 259, 92, 196, 142, 53, 479, 128, 178, 193, 413, 233, 247, 86, 460, 241, 118, 375, 6, 276, 428, 247, 461, 245, 332, 432, 480, 113, 171, 236, 416, 130, 128, 151, 151, 136, 461, 398, 332, 173, 278, 72, 106, 471, 399, 184, 243, 387, 39, 89, 302, 216, 133, 453, 225, 127, 69, 30, 457, 374, 262, 132, 96, 136, 20, 447, 274, 186, 388, 138, 116, 152, 230, 374, 297, 223, 251, 241, 198, 38, 79, 134, 109, 367, 8, 257, 80, 39, 290, 362, 454, 421, 350, 212, 264, 295]


class Program_weight_tensor_meta_L_self_buffers_frequencies_:
    name = "L_self_buffers_frequencies_"
    shape = [8]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.1828
    std = 0.3248
    data = [1.0, 0.31622776, 0.1, 0.031622775, 0.01, 0.0031622776, 0.001, 0.00031622776]


class Program_weight_tensor_meta_L_self_modules_embedding_parameters_weight_:
    name = "L_self_modules_embedding_parameters_weight_"
    shape = [500, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.01338
    std = 1.0
    data = None


class Program_weight_tensor_meta_L_self_modules_first_norm_parameters_weight_:
    name = "L_self_modules_first_norm_parameters_weight_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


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


class Program_weight_tensor_meta_L_self_modules_second_norm_parameters_weight_:
    name = "L_self_modules_second_norm_parameters_weight_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_mlp_modules_0_parameters_weight_:
    name = "L_self_modules_mlp_modules_0_parameters_weight_"
    shape = [128, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0009106
    std = 0.07185
    data = None


class Program_weight_tensor_meta_L_self_modules_mlp_modules_0_parameters_bias_:
    name = "L_self_modules_mlp_modules_0_parameters_bias_"
    shape = [128]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.008374
    std = 0.07198
    data = None


class Program_weight_tensor_meta_L_self_modules_mlp_modules_2_parameters_weight_:
    name = "L_self_modules_mlp_modules_2_parameters_weight_"
    shape = [64, 128]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.000769
    std = 0.05081
    data = None


class Program_weight_tensor_meta_L_self_modules_mlp_modules_2_parameters_bias_:
    name = "L_self_modules_mlp_modules_2_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.006519
    std = 0.04207
    data = None
