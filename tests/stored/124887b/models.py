import torch


def loud():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8), torch.nn.LayerNorm(8))
    torch.nn.init.normal_(model[1].weight, std=2000.0)
    return model, 100 * torch.randn(8, 8)
