from sympy import Symbol


dynamic_dim_constraint_symbols = []

dynamic_dim_constraint_symbol2example_value = {}

dynamic_dim_constraint_relations = []

dynamic_dim_constraint_input_shapes = [
    ([2, 30], "L_edges_"),
    ([20, 64], "L_nodes_"),
    ([64, 64], "L_self_modules_message_parameters_weight_"),
    ([64], "L_self_modules_message_parameters_bias_"),
    ([64, 64], "L_self_modules_update_parameters_weight_"),
    ([64], "L_self_modules_update_parameters_bias_"),
]
