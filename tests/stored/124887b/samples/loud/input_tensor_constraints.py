from sympy import Symbol


dynamic_dim_constraint_symbols = []

dynamic_dim_constraint_symbol2example_value = {}

dynamic_dim_constraint_relations = []

dynamic_dim_constraint_input_shapes = [
    ([8, 8], "L_fn_modules_0_parameters_weight_"),
    ([8], "L_fn_modules_0_parameters_bias_"),
    ([8, 8], "L_args_0_"),
    ([8, 8], "L_fn_modules_1_parameters_weight_"),
    ([8], "L_fn_modules_1_parameters_bias_"),
    ([8], "L_fn_modules_2_parameters_weight_"),
    ([8], "L_fn_modules_2_parameters_bias_"),
]
