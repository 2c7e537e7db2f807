import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        L_ids_: torch.Tensor,
        L_self_buffers_frequencies_: torch.Tensor,
        L_self_modules_embedding_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_first_norm_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_query_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_query_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_key_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_key_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_value_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_value_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_out_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_attention_modules_out_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_second_norm_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_0_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_0_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_2_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_2_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        arange = torch.arange(320)
        float_1 = arange.float();  arange = None
        getitem = float_1[(slice(None, None, None), None)];  float_1 = None
        getitem_1 = L_self_buffers_frequencies_[(None, slice(None, None, None))];  L_self_buffers_frequencies_ = None
        angles = getitem @ getitem_1;  getitem = getitem_1 = None
        angles_1 = torch.cat((angles, angles), dim=-1);  angles = None
        cos = angles_1.cos()
        sin = angles_1.sin();  angles_1 = None
        full = torch.full((320, 320), -3.4028234663852886e+38)
        causal = full.triu(1);  full = None
        x = torch.nn.functional.embedding(L_ids_, L_self_modules_embedding_parameters_weight_, None, None, 2.0, False, False);  L_ids_ = None
        wide = x.float()
        pow_1 = wide.pow(2)
        mean = pow_1.mean(-1, keepdim=True);  pow_1 = None
        add = mean + 1e-06;  mean = None
        rsqrt = torch.rsqrt(add);  add = None
        mul = wide * rsqrt;  wide = rsqrt = None
        to = mul.to(torch.float32);  mul = None
        normed = L_self_modules_first_norm_parameters_weight_ * to;  L_self_modules_first_norm_parameters_weight_ = to = None
        linear = torch.nn.functional.linear(normed, L_self_modules_attention_modules_query_parameters_weight_, L_self_modules_attention_modules_query_parameters_bias_);  L_self_modules_attention_modules_query_parameters_weight_ = L_self_modules_attention_modules_query_parameters_bias_ = None
        unflatten = linear.unflatten(-1, (4, -1));  linear = None
        q = unflatten.transpose(1, 2);  unflatten = None
        linear_1 = torch.nn.functional.linear(normed, L_self_modules_attention_modules_key_parameters_weight_, L_self_modules_attention_modules_key_parameters_bias_);  L_self_modules_attention_modules_key_parameters_weight_ = L_self_modules_attention_modules_key_parameters_bias_ = None
        unflatten_1 = linear_1.unflatten(-1, (4, -1));  linear_1 = None
        k = unflatten_1.transpose(1, 2);  unflatten_1 = None
        linear_2 = torch.nn.functional.linear(normed, L_self_modules_attention_modules_value_parameters_weight_, L_self_modules_attention_modules_value_parameters_bias_);  normed = L_self_modules_attention_modules_value_parameters_weight_ = L_self_modules_attention_modules_value_parameters_bias_ = None
        unflatten_2 = linear_2.unflatten(-1, (4, -1));  linear_2 = None
        v = unflatten_2.transpose(1, 2);  unflatten_2 = None
        chunk = q.chunk(2, dim=-1)
        first = chunk[0]
        second = chunk[1];  chunk = None
        mul_2 = q * cos;  q = None
        neg = -second;  second = None
        cat_1 = torch.cat((neg, first), dim=-1);  neg = first = None
        mul_3 = cat_1 * sin;  cat_1 = None
        add_1 = mul_2 + mul_3;  mul_2 = mul_3 = None
        chunk_1 = k.chunk(2, dim=-1)
        first_1 = chunk_1[0]
        second_1 = chunk_1[1];  chunk_1 = None
        mul_4 = k * cos;  k = cos = None
        neg_1 = -second_1;  second_1 = None
        cat_2 = torch.cat((neg_1, first_1), dim=-1);  neg_1 = first_1 = None
        mul_5 = cat_2 * sin;  cat_2 = sin = None
        add_2 = mul_4 + mul_5;  mul_4 = mul_5 = None
        scaled_dot_product_attention = torch.nn.functional.scaled_dot_product_attention(add_1, add_2, v, attn_mask=causal);  add_1 = add_2 = v = causal = None
        transpose_3 = scaled_dot_product_attention.transpose(1, 2);  scaled_dot_product_attention = None
        flatten = transpose_3.flatten(2);  transpose_3 = None
        linear_3 = torch.nn.functional.linear(flatten, L_self_modules_attention_modules_out_parameters_weight_, L_self_modules_attention_modules_out_parameters_bias_);  flatten = L_self_modules_attention_modules_out_parameters_weight_ = L_self_modules_attention_modules_out_parameters_bias_ = None
        x_1 = x + linear_3;  x = linear_3 = None
        wide_1 = x_1.float()
        pow_2 = wide_1.pow(2)
        mean_1 = pow_2.mean(-1, keepdim=True);  pow_2 = None
        add_4 = mean_1 + 1e-06;  mean_1 = None
        rsqrt_1 = torch.rsqrt(add_4);  add_4 = None
        mul_6 = wide_1 * rsqrt_1;  wide_1 = rsqrt_1 = None
        to_1 = mul_6.to(torch.float32);  mul_6 = None
        mul_7 = L_self_modules_second_norm_parameters_weight_ * to_1;  L_self_modules_second_norm_parameters_weight_ = to_1 = None
        input_1 = torch.nn.functional.linear(mul_7, L_self_modules_mlp_modules_0_parameters_weight_, L_self_modules_mlp_modules_0_parameters_bias_);  mul_7 = L_self_modules_mlp_modules_0_parameters_weight_ = L_self_modules_mlp_modules_0_parameters_bias_ = None
        input_2 = torch.nn.functional.silu(input_1, inplace=False);  input_1 = None
        input_3 = torch.nn.functional.linear(input_2, L_self_modules_mlp_modules_2_parameters_weight_, L_self_modules_mlp_modules_2_parameters_bias_);  input_2 = L_self_modules_mlp_modules_2_parameters_weight_ = L_self_modules_mlp_modules_2_parameters_bias_ = None
        add_5 = x_1 + input_3;  x_1 = input_3 = None
        linear_6 = torch.nn.functional.linear(add_5, L_self_modules_embedding_parameters_weight_);  add_5 = L_self_modules_embedding_parameters_weight_ = None
        return (linear_6,)
