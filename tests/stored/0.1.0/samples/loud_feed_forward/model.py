import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        L_self_modules_before_modules_0_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_before_modules_0_parameters_bias_: torch.nn.parameter.Parameter,
        L_x_: torch.Tensor,
        L_self_modules_before_modules_2_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_before_modules_2_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_loud_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_loud_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_norm_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_norm_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        input_1 = torch.nn.functional.linear(L_x_, L_self_modules_before_modules_0_parameters_weight_, L_self_modules_before_modules_0_parameters_bias_);  L_x_ = L_self_modules_before_modules_0_parameters_weight_ = L_self_modules_before_modules_0_parameters_bias_ = None
        input_2 = torch.nn.functional.relu(input_1, inplace=False);  input_1 = None
        input_3 = torch.nn.functional.linear(input_2, L_self_modules_before_modules_2_parameters_weight_, L_self_modules_before_modules_2_parameters_bias_);  input_2 = L_self_modules_before_modules_2_parameters_weight_ = L_self_modules_before_modules_2_parameters_bias_ = None
        linear_2 = torch.nn.functional.linear(input_3, L_self_modules_loud_parameters_weight_, L_self_modules_loud_parameters_bias_);  input_3 = L_self_modules_loud_parameters_weight_ = L_self_modules_loud_parameters_bias_ = None
        layer_norm = torch.nn.functional.layer_norm(linear_2, (64,), L_self_modules_norm_parameters_weight_, L_self_modules_norm_parameters_bias_, 1e-05);  linear_2 = L_self_modules_norm_parameters_weight_ = L_self_modules_norm_parameters_bias_ = None
        return (layer_norm,)
