from sympy import Symbol


dynamic_dim_constraint_symbols = []

dynamic_dim_constraint_symbol2example_value = {}

dynamic_dim_constraint_relations = []

dynamic_dim_constraint_input_shapes = [
    ([64, 3, 3, 3], "L_self_modules_stem_parameters_weight_"),
    ([64], "L_self_modules_stem_parameters_bias_"),
    ([2, 3, 16, 16], "L_image_"),
    ([64], "L_self_modules_norms_modules_0_buffers_running_mean_"),
    ([64], "L_self_modules_norms_modules_0_buffers_running_var_"),
    ([64], "L_self_modules_norms_modules_0_parameters_weight_"),
    ([64], "L_self_modules_norms_modules_0_parameters_bias_"),
    ([64, 64, 3, 3], "L_self_modules_first_parameters_weight_"),
    ([64], "L_self_modules_first_parameters_bias_"),
    ([64], "L_self_modules_norms_modules_1_buffers_running_mean_"),
    ([64], "L_self_modules_norms_modules_1_buffers_running_var_"),
    ([64], "L_self_modules_norms_modules_1_parameters_weight_"),
    ([64], "L_self_modules_norms_modules_1_parameters_bias_"),
    ([64, 64, 3, 3], "L_self_modules_second_parameters_weight_"),
    ([64], "L_self_modules_second_parameters_bias_"),
    ([64], "L_self_modules_norms_modules_2_buffers_running_mean_"),
    ([64], "L_self_modules_norms_modules_2_buffers_running_var_"),
    ([64], "L_self_modules_norms_modules_2_parameters_weight_"),
    ([64], "L_self_modules_norms_modules_2_parameters_bias_"),
    ([10, 64], "L_self_modules_head_parameters_weight_"),
    ([10], "L_self_modules_head_parameters_bias_"),
]
