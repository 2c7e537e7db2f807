from sympy import Symbol


dynamic_dim_constraint_symbols = []

dynamic_dim_constraint_symbol2example_value = {}

dynamic_dim_constraint_relations = []

dynamic_dim_constraint_input_shapes = [
    ([128, 64], "L_self_modules_before_modules_0_parameters_weight_"),
    ([128], "L_self_modules_before_modules_0_parameters_bias_"),
    ([2, 12, 64], "L_x_"),
    ([64, 128], "L_self_modules_before_modules_2_parameters_weight_"),
    ([64], "L_self_modules_before_modules_2_parameters_bias_"),
    ([64, 64], "L_self_modules_loud_parameters_weight_"),
    ([64], "L_self_modules_loud_parameters_bias_"),
    ([64], "L_self_modules_norm_parameters_weight_"),
    ([64], "L_self_modules_norm_parameters_bias_"),
]
