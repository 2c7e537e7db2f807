class Program_weight_tensor_meta_L_self_modules_stem_parameters_weight_:
    name = "L_self_modules_stem_parameters_weight_"
    shape = [64, 3, 3, 3]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.001154
    std = 0.1127
    data = None


class Program_weight_tensor_meta_L_self_modules_stem_parameters_bias_:
    name = "L_self_modules_stem_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.003449
    std = 0.1056
    data = None


class Program_weight_tensor_meta_L_image_:
    name = "L_image_"
    shape = [2, 3, 16, 16]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.0005394
    std = 0.995
    data = None


class Program_weight_tensor_meta_L_self_modules_norms_modules_0_buffers_running_mean_:
    name = "L_self_modules_norms_modules_0_buffers_running_mean_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_norms_modules_0_buffers_running_var_:
    name = "L_self_modules_norms_modules_0_buffers_running_var_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_norms_modules_0_parameters_weight_:
    name = "L_self_modules_norms_modules_0_parameters_weight_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_norms_modules_0_parameters_bias_:
    name = "L_self_modules_norms_modules_0_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_first_parameters_weight_:
    name = "L_self_modules_first_parameters_weight_"
    shape = [64, 64, 3, 3]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0001397
    std = 0.02398
    data = None


class Program_weight_tensor_meta_L_self_modules_first_parameters_bias_:
    name = "L_self_modules_first_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.000645
    std = 0.02417
    data = None


class Program_weight_tensor_meta_L_self_modules_norms_modules_1_buffers_running_mean_:
    name = "L_self_modules_norms_modules_1_buffers_running_mean_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_norms_modules_1_buffers_running_var_:
    name = "L_self_modules_norms_modules_1_buffers_running_var_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_norms_modules_1_parameters_weight_:
    name = "L_self_modules_norms_modules_1_parameters_weight_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_norms_modules_1_parameters_bias_:
    name = "L_self_modules_norms_modules_1_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_second_parameters_weight_:
    name = "L_self_modules_second_parameters_weight_"
    shape = [64, 64, 3, 3]
    dtype = "torch.float32"
    device = "cpu"
    mean = -7.202e-05
    std = 0.02402
    data = None


class Program_weight_tensor_meta_L_self_modules_second_parameters_bias_:
    name = "L_self_modules_second_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.000575
    std = 0.02588
    data = None


class Program_weight_tensor_meta_L_self_modules_norms_modules_2_buffers_running_mean_:
    name = "L_self_modules_norms_modules_2_buffers_running_mean_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_norms_modules_2_buffers_running_var_:
    name = "L_self_modules_norms_modules_2_buffers_running_var_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_norms_modules_2_parameters_weight_:
    name = "L_self_modules_norms_modules_2_parameters_weight_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 1.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_norms_modules_2_parameters_bias_:
    name = "L_self_modules_norms_modules_2_parameters_bias_"
    shape = [64]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.0
    std = 0.0
    data = None
    min_val = 0


class Program_weight_tensor_meta_L_self_modules_head_parameters_weight_:
    name = "L_self_modules_head_parameters_weight_"
    shape = [10, 64]
    dtype = "torch.float32"
    device = "cpu"
    mean = -0.0007378
    std = 0.07061
    data = None


class Program_weight_tensor_meta_L_self_modules_head_parameters_bias_:
    name = "L_self_modules_head_parameters_bias_"
    shape = [10]
    dtype = "torch.float32"
    device = "cpu"
    mean = 0.01279
    std = 0.07355
    data = [-0.013250262, 0.06886093, 0.02879022, 0.08651346, -0.03691247, 0.1188277, -0.022560924, -0.07483642, -0.115098536, 0.08753517]
