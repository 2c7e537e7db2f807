import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        L_args_0_: torch.Tensor,
        L_fn_modules_0_parameters_weight_: torch.nn.parameter.Parameter,
        L_fn_modules_0_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        input_1 = torch.nn.functional.linear(L_args_0_, L_fn_modules_0_parameters_weight_, L_fn_modules_0_parameters_bias_);  L_args_0_ = L_fn_modules_0_parameters_weight_ = L_fn_modules_0_parameters_bias_ = None
        return (input_1,)
