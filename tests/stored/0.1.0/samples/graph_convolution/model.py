import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        L_edges_: torch.Tensor,
        L_nodes_: torch.Tensor,
        L_self_modules_message_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_message_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_update_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_update_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        source = L_edges_[0]
        target = L_edges_[1];  L_edges_ = None
        zeros = torch.zeros((20, 64))
        linear = torch.nn.functional.linear(L_nodes_, L_self_modules_message_parameters_weight_, L_self_modules_message_parameters_bias_);  L_nodes_ = L_self_modules_message_parameters_weight_ = L_self_modules_message_parameters_bias_ = None
        getitem_2 = linear[source];  linear = source = None
        sums = zeros.index_add_(0, target, getitem_2);  zeros = target = getitem_2 = None
        relu = torch.nn.functional.relu(sums);  sums = None
        linear_1 = torch.nn.functional.linear(relu, L_self_modules_update_parameters_weight_, L_self_modules_update_parameters_bias_);  relu = L_self_modules_update_parameters_weight_ = L_self_modules_update_parameters_bias_ = None
        normalize = torch.nn.functional.normalize(linear_1, dim=-1);  linear_1 = None
        return (normalize,)
