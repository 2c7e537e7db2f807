import torch


def flat():
    weight = torch.randn(4, 4)
    return lambda x: (x.reshape(x.shape[0] * x.shape[1], 4) @ weight)[: x.shape[1]], torch.randn(2, 3, 4)
