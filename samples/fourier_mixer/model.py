import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        L_self_modules_project_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_project_parameters_bias_: torch.nn.parameter.Parameter,
        L_x_: torch.Tensor,
        L_self_modules_norm_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_norm_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_0_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_0_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_2_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_2_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        x = torch.nn.functional.linear(L_x_, L_self_modules_project_parameters_weight_, L_self_modules_project_parameters_bias_);  L_x_ = L_self_modules_project_parameters_weight_ = L_self_modules_project_parameters_bias_ = None
        fft_fftn = torch.fft.fftn(x, dim=(1, 2), norm="ortho")
        getattr_1 = fft_fftn.real;  fft_fftn = None
        add = x + getattr_1;  x = getattr_1 = None
        layer_norm = torch.nn.functional.layer_norm(add, (64,), L_self_modules_norm_parameters_weight_, L_self_modules_norm_parameters_bias_, 1e-05);  add = L_self_modules_norm_parameters_weight_ = L_self_modules_norm_parameters_bias_ = None
        input_1 = torch.nn.functional.linear(layer_norm, L_self_modules_mlp_modules_0_parameters_weight_, L_self_modules_mlp_modules_0_parameters_bias_);  layer_norm = L_self_modules_mlp_modules_0_parameters_weight_ = L_self_modules_mlp_modules_0_parameters_bias_ = None
        input_2 = torch.nn.functional.gelu(input_1, approximate="none");  input_1 = None
        input_3 = torch.nn.functional.linear(input_2, L_self_modules_mlp_modules_2_parameters_weight_, L_self_modules_mlp_modules_2_parameters_bias_);  input_2 = L_self_modules_mlp_modules_2_parameters_weight_ = L_self_modules_mlp_modules_2_parameters_bias_ = None
        return (input_3,)
