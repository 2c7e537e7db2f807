from sympy import Symbol

S0 = Symbol("S0")
S1 = Symbol("S1")
S2 = Symbol("S2")

dynamic_dim_constraint_symbols = [S0, S1, S2]

dynamic_dim_constraint_symbol2example_value = {S0: 2, S1: 3, S2: 4}

dynamic_dim_constraint_relations = []

dynamic_dim_constraint_input_shapes = [
    ([], "s77"),
    ([], "s27"),
    ([S0, S1, 4], "L_x_"),
    ([], "s85"),
    ([4, S2], "L_weight_"),
]
