import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        s77: torch.SymInt,
        s27: torch.SymInt,
        L_x_: torch.Tensor,
        s85: torch.SymInt,
        L_weight_: torch.Tensor,
    ):
        mul = s77 * s27;  s77 = None
        reshape = L_x_.reshape(mul, 4);  L_x_ = mul = None
        matmul = reshape @ L_weight_;  reshape = L_weight_ = None
        getitem_9 = matmul[slice(None, s27, None)];  matmul = s27 = None
        return (getitem_9,)
