from sympy import Symbol


dynamic_dim_constraint_symbols = []

dynamic_dim_constraint_symbol2example_value = {}

dynamic_dim_constraint_relations = []

dynamic_dim_constraint_input_shapes = [
    ([2, 12], "L_keep_"),
    ([500, 64], "L_self_modules_embedding_parameters_weight_"),
    ([2, 12], "L_ids_"),
    ([64, 64], "L_self_modules_attention_modules_query_parameters_weight_"),
    ([64], "L_self_modules_attention_modules_query_parameters_bias_"),
    ([64, 64], "L_self_modules_attention_modules_key_parameters_weight_"),
    ([64], "L_self_modules_attention_modules_key_parameters_bias_"),
    ([64, 64], "L_self_modules_attention_modules_value_parameters_weight_"),
    ([64], "L_self_modules_attention_modules_value_parameters_bias_"),
    ([64, 64], "L_self_modules_attention_modules_out_parameters_weight_"),
    ([64], "L_self_modules_attention_modules_out_parameters_bias_"),
    ([64], "L_self_modules_first_norm_parameters_weight_"),
    ([64], "L_self_modules_first_norm_parameters_bias_"),
    ([128, 64], "L_self_modules_mlp_modules_0_parameters_weight_"),
    ([128], "L_self_modules_mlp_modules_0_parameters_bias_"),
    ([64, 128], "L_self_modules_mlp_modules_2_parameters_weight_"),
    ([64], "L_self_modules_mlp_modules_2_parameters_bias_"),
    ([64], "L_self_modules_second_norm_parameters_weight_"),
    ([64], "L_self_modules_second_norm_parameters_bias_"),
]
