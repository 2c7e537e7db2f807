def sound(graph, _):
    return graph.forward


def broken(graph, _):
    raise NotImplementedError("no lowering for linear")
