import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        L_self_modules_stem_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_stem_parameters_bias_: torch.nn.parameter.Parameter,
        L_image_: torch.Tensor,
        L_self_modules_norms_modules_0_buffers_running_mean_: torch.Tensor,
        L_self_modules_norms_modules_0_buffers_running_var_: torch.Tensor,
        L_self_modules_norms_modules_0_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_norms_modules_0_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_first_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_first_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_norms_modules_1_buffers_running_mean_: torch.Tensor,
        L_self_modules_norms_modules_1_buffers_running_var_: torch.Tensor,
        L_self_modules_norms_modules_1_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_norms_modules_1_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_second_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_second_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_norms_modules_2_buffers_running_mean_: torch.Tensor,
        L_self_modules_norms_modules_2_buffers_running_var_: torch.Tensor,
        L_self_modules_norms_modules_2_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_norms_modules_2_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_head_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_head_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        conv2d = torch.nn.functional.conv2d(L_image_, L_self_modules_stem_parameters_weight_, L_self_modules_stem_parameters_bias_, (1, 1), (1, 1), (1, 1), 1);  L_image_ = L_self_modules_stem_parameters_weight_ = L_self_modules_stem_parameters_bias_ = None
        batch_norm = torch.nn.functional.batch_norm(conv2d, L_self_modules_norms_modules_0_buffers_running_mean_, L_self_modules_norms_modules_0_buffers_running_var_, L_self_modules_norms_modules_0_parameters_weight_, L_self_modules_norms_modules_0_parameters_bias_, False, 0.1, 1e-05);  conv2d = L_self_modules_norms_modules_0_buffers_running_mean_ = L_self_modules_norms_modules_0_buffers_running_var_ = L_self_modules_norms_modules_0_parameters_weight_ = L_self_modules_norms_modules_0_parameters_bias_ = None
        relu = torch.nn.functional.relu(batch_norm, inplace=True);  batch_norm = None
        x = torch.nn.functional.max_pool2d(relu, 2);  relu = None
        conv2d_1 = torch.nn.functional.conv2d(x, L_self_modules_first_parameters_weight_, L_self_modules_first_parameters_bias_, (1, 1), (1, 1), (1, 1), 1);  L_self_modules_first_parameters_weight_ = L_self_modules_first_parameters_bias_ = None
        batch_norm_1 = torch.nn.functional.batch_norm(conv2d_1, L_self_modules_norms_modules_1_buffers_running_mean_, L_self_modules_norms_modules_1_buffers_running_var_, L_self_modules_norms_modules_1_parameters_weight_, L_self_modules_norms_modules_1_parameters_bias_, False, 0.1, 1e-05);  conv2d_1 = L_self_modules_norms_modules_1_buffers_running_mean_ = L_self_modules_norms_modules_1_buffers_running_var_ = L_self_modules_norms_modules_1_parameters_weight_ = L_self_modules_norms_modules_1_parameters_bias_ = None
        relu_1 = torch.nn.functional.relu(batch_norm_1, inplace=True);  batch_norm_1 = None
        conv2d_2 = torch.nn.functional.conv2d(relu_1, L_self_modules_second_parameters_weight_, L_self_modules_second_parameters_bias_, (1, 1), (1, 1), (1, 1), 1);  relu_1 = L_self_modules_second_parameters_weight_ = L_self_modules_second_parameters_bias_ = None
        y = torch.nn.functional.batch_norm(conv2d_2, L_self_modules_norms_modules_2_buffers_running_mean_, L_self_modules_norms_modules_2_buffers_running_var_, L_self_modules_norms_modules_2_parameters_weight_, L_self_modules_norms_modules_2_parameters_bias_, False, 0.1, 1e-05);  conv2d_2 = L_self_modules_norms_modules_2_buffers_running_mean_ = L_self_modules_norms_modules_2_buffers_running_var_ = L_self_modules_norms_modules_2_parameters_weight_ = L_self_modules_norms_modules_2_parameters_bias_ = None
        y_1 = y;  y_1 += x;  y = x = None
        relu_2 = torch.nn.functional.relu(y_1, inplace=True);  y_1 = None
        adaptive_avg_pool2d = torch.nn.functional.adaptive_avg_pool2d(relu_2, 1);  relu_2 = None
        flatten = adaptive_avg_pool2d.flatten(1);  adaptive_avg_pool2d = None
        linear = torch.nn.functional.linear(flatten, L_self_modules_head_parameters_weight_, L_self_modules_head_parameters_bias_);  flatten = L_self_modules_head_parameters_weight_ = L_self_modules_head_parameters_bias_ = None
        return (linear,)
