import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        L_keep_: torch.Tensor,
        L_self_modules_embedding_parameters_weight_: torch.nn.parameter.Parameter,
        L_ids_: torch.Tensor,
        L_self_modules_attention_modules_query_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_query_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_key_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_key_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_value_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_value_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_out_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_out_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_first_norm_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_first_norm_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_0_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_0_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_2_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_2_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_second_norm_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_second_norm_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        getitem = L_keep_[(slice(None, None, None), None, None, slice(None, None, None))];  L_keep_ = None
        to = getitem.to(torch.bfloat16);  getitem = None
        sub = 1.0 - to;  to = None
        bias = sub * (-1.6947656946257677e+38);  sub = None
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
        scaled_dot_product_attention = torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=bias);  q = k = v = bias = None
        transpose_3 = scaled_dot_product_attention.transpose(1, 2);  scaled_dot_product_attention = None
        flatten = transpose_3.flatten(2);  transpose_3 = None
        linear_3 = torch.nn.functional.linear(flatten, L_self_modules_attention_modules_out_parameters_weight_, L_self_modules_attention_modules_out_parameters_bias_);  flatten = L_self_modules_attention_modules_out_parameters_weight_ = L_self_modules_attention_modules_out_parameters_bias_ = None
        add = x + linear_3;  x = linear_3 = None
        x_1 = torch.nn.functional.layer_norm(add, (64,), L_self_modules_first_norm_parameters_weight_, L_self_modules_first_norm_parameters_bias_, 1e-05);  add = L_self_modules_first_norm_parameters_weight_ = L_self_modules_first_norm_parameters_bias_ = None
        input_1 = torch.nn.functional.linear(x_1, L_self_modules_mlp_modules_0_parameters_weight_, L_self_modules_mlp_modules_0_parameters_bias_);  L_self_modules_mlp_modules_0_parameters_weight_ = L_self_modules_mlp_modules_0_parameters_bias_ = None
        input_2 = torch.nn.functional.gelu(input_1, approximate="none");  input_1 = None
        input_3 = torch.nn.functional.linear(input_2, L_self_modules_mlp_modules_2_parameters_weight_, L_self_modules_mlp_modules_2_parameters_bias_);  input_2 = L_self_modules_mlp_modules_2_parameters_weight_ = L_self_modules_mlp_modules_2_parameters_bias_ = None
        add_1 = x_1 + input_3;  x_1 = input_3 = None
        layer_norm_1 = torch.nn.functional.layer_norm(add_1, (64,), L_self_modules_second_norm_parameters_weight_, L_self_modules_second_norm_parameters_bias_, 1e-05);  add_1 = L_self_modules_second_norm_parameters_weight_ = L_self_modules_second_norm_parameters_bias_ = None
        return (layer_norm_1,)
