from sympy import Symbol


dynamic_dim_constraint_symbols = []

dynamic_dim_constraint_symbol2example_value = {}

dynamic_dim_constraint_relations = []

dynamic_dim_constraint_input_shapes = [
    ([1, 64, 8, 8], "L_features_"),
    ([2, 32], "L_self_buffers_projection_"),
    ([1, 4, 64], "L_self_parameters_tokens_"),
    ([64, 64], "L_self_modules_to_image_modules_query_parameters_weight_"),
    ([64], "L_self_modules_to_image_modules_query_parameters_bias_"),
    ([64, 64], "L_self_modules_to_image_modules_key_parameters_weight_"),
    ([64], "L_self_modules_to_image_modules_key_parameters_bias_"),
    ([64, 64], "L_self_modules_to_image_modules_value_parameters_weight_"),
    ([64], "L_self_modules_to_image_modules_value_parameters_bias_"),
    ([64, 64], "L_self_modules_to_image_modules_out_parameters_weight_"),
    ([64], "L_self_modules_to_image_modules_out_parameters_bias_"),
    ([64], "L_self_modules_token_norm_parameters_weight_"),
    ([64], "L_self_modules_token_norm_parameters_bias_"),
    ([64, 64], "L_self_modules_to_tokens_modules_query_parameters_weight_"),
    ([64], "L_self_modules_to_tokens_modules_query_parameters_bias_"),
    ([64, 64], "L_self_modules_to_tokens_modules_key_parameters_weight_"),
    ([64], "L_self_modules_to_tokens_modules_key_parameters_bias_"),
    ([64, 64], "L_self_modules_to_tokens_modules_value_parameters_weight_"),
    ([64], "L_self_modules_to_tokens_modules_value_parameters_bias_"),
    ([64, 64], "L_self_modules_to_tokens_modules_out_parameters_weight_"),
    ([64], "L_self_modules_to_tokens_modules_out_parameters_bias_"),
    ([64], "L_self_modules_image_norm_parameters_weight_"),
    ([64], "L_self_modules_image_norm_parameters_bias_"),
    ([64, 64, 2, 2], "L_self_modules_upscale_parameters_weight_"),
    ([64], "L_self_modules_upscale_parameters_bias_"),
    ([128, 64], "L_self_modules_mlp_modules_0_parameters_weight_"),
    ([128], "L_self_modules_mlp_modules_0_parameters_bias_"),
    ([64, 128], "L_self_modules_mlp_modules_2_parameters_weight_"),
    ([64], "L_self_modules_mlp_modules_2_parameters_bias_"),
]
