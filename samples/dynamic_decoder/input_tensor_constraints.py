from sympy import Symbol

S0 = Symbol("S0")
S1 = Symbol("S1")

dynamic_dim_constraint_symbols = [S0, S1]

dynamic_dim_constraint_symbol2example_value = {S0: 3, S1: 10}

dynamic_dim_constraint_relations = []

dynamic_dim_constraint_input_shapes = [
    ([S0, S1], "L_ids_"),
    ([500, 64], "L_self_modules_embedding_parameters_weight_"),
    ([64, 64], "L_self_modules_attention_modules_query_parameters_weight_"),
    ([64], "L_self_modules_attention_modules_query_parameters_bias_"),
    ([64, 64], "L_self_modules_attention_modules_key_parameters_weight_"),
    ([64], "L_self_modules_attention_modules_key_parameters_bias_"),
    ([64, 64], "L_self_modules_attention_modules_value_parameters_weight_"),
    ([64], "L_self_modules_attention_modules_value_parameters_bias_"),
    ([64, 64], "L_self_modules_attention_modules_out_parameters_weight_"),
    ([64], "L_self_modules_attention_modules_out_parameters_bias_"),
    ([64], "L_self_modules_norm_parameters_weight_"),
    ([64], "L_self_modules_norm_parameters_bias_"),
    ([64, 64], "L_self_modules_head_parameters_weight_"),
    ([64], "L_self_modules_head_parameters_bias_"),
]
