import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        input_1: torch.Tensor,
        L_fn_modules_1_parameters_weight_: torch.nn.parameter.Parameter,
        L_fn_modules_1_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        input_2 = torch.nn.functional.linear(input_1, L_fn_modules_1_parameters_weight_, L_fn_modules_1_parameters_bias_);  input_1 = L_fn_modules_1_parameters_weight_ = L_fn_modules_1_parameters_bias_ = None
        return (input_2,)
