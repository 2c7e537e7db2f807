import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        L_ids_: torch.Tensor,
        L_self_modules_embedding_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_query_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_query_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_key_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_key_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_value_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_value_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_out_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_out_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_norm_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_norm_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_head_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_head_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        s23 = L_ids_.size(0)
        s27 = L_ids_.size(1)
        full = torch.full((s27, s27), -3.4028234663852886e+38)
        causal = full.triu(1);  full = None
        x = torch.nn.functional.embedding(L_ids_, L_self_modules_embedding_parameters_weight_, None, None, 2.0, False, False);  L_ids_ = L_self_modules_embedding_parameters_weight_ = None
        linear = torch.nn.functional.linear(x, L_self_modules_attention_modules_query_parameters_weight_, L_self_modules_attention_modules_query_parameters_bias_);  L_self_modules_attention_modules_query_parameters_weight_ = L_self_modules_attention_modules_query_parameters_bias_ = None
        unflatten = linear.unflatten(-1, (4, -1));  linear = None
        q = unflatten.transpose(1, 2);  unflatten = None
        linear_1 = torch.nn.functional.linear(x, L_self_modules_attention_modules_key_parameters_weight_, L_self_modules_attention_modules_key_parameters_bias_);  L_self_modules_attention_modules_key_parameters_weight_ = L_self_modules_attention_modules_key_parameters_bias_ = None
        unflatten_1 = linear_1.unflatten(-1, (4, -1));  linear_1 = None
        k = unflatten_1.transpose(1, 2);  unflatten_1 = None
        linear_2 = torch.nn.functional.linear(x, L_self_modules_attention_modules_value_parameters_weight_, L_self_modules_attention_modules_value_parameters_bias_);  L_self_modules_attention_modules_value_parameters_weight_ = L_self_modules_attention_modules_value_parameters_bias_ = None
        unflatten_2 = linear_2.unflatten(-1, (4, -1));  linear_2 = None
        v = unflatten_2.transpose(1, 2);  unflatten_2 = None
        scaled_dot_product_attention = torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=causal);  q = k = v = causal = None
        transpose_3 = scaled_dot_product_attention.transpose(1, 2);  scaled_dot_product_attention = None
        flatten = transpose_3.flatten(2);  transpose_3 = None
        linear_3 = torch.nn.functional.linear(flatten, L_self_modules_attention_modules_out_parameters_weight_, L_self_modules_attention_modules_out_parameters_bias_);  flatten = L_self_modules_attention_modules_out_parameters_weight_ = L_self_modules_attention_modules_out_parameters_bias_ = None
        add = x + linear_3;  x = linear_3 = None
        x_1 = torch.nn.functional.layer_norm(add, (64,), L_self_modules_norm_parameters_weight_, L_self_modules_norm_parameters_bias_, 1e-12);  add = L_self_modules_norm_parameters_weight_ = L_self_modules_norm_parameters_bias_ = None
        mul = s23 * s27
        reshape = x_1.reshape(mul, 64);  x_1 = mul = None
        linear_4 = torch.nn.functional.linear(reshape, L_self_modules_head_parameters_weight_, L_self_modules_head_parameters_bias_);  reshape = L_self_modules_head_parameters_weight_ = L_self_modules_head_parameters_bias_ = None
        reshape_1 = linear_4.reshape(s23, s27, 64);  linear_4 = s23 = None
        floordiv = s27 // 2;  s27 = None
        getitem_2 = reshape_1[(slice(None, None, None), slice(None, floordiv, None))];  reshape_1 = floordiv = None
        return (getitem_2,)
