import torch
from torch import device, inf, nan


class GraphModule(torch.nn.Module):
    def forward(
        self,
        L_features_: torch.Tensor,
        L_self_buffers_projection_: torch.Tensor,
        L_self_parameters_tokens_: torch.nn.parameter.Parameter,
        L_self_modules_to_image_modules_query_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_to_image_modules_query_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_to_image_modules_key_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_to_image_modules_key_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_to_image_modules_value_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_to_image_modules_value_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_to_image_modules_out_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_to_image_modules_out_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_token_norm_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_token_norm_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_to_tokens_modules_query_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_to_tokens_modules_query_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_to_tokens_modules_key_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_to_tokens_modules_key_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_to_tokens_modules_value_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_to_tokens_modules_value_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_to_tokens_modules_out_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_to_tokens_modules_out_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_image_norm_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_image_norm_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_upscale_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_upscale_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_0_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_0_parameters_bias_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_2_parameters_weight_: torch.nn.parameter.Parameter,
        L_self_modules_mlp_modules_2_parameters_bias_: torch.nn.parameter.Parameter,
    ):
        grid = torch.ones((8, 8))
        cumsum = grid.cumsum(1)
        sub = cumsum - 0.5;  cumsum = None
        truediv = sub / 8;  sub = None
        cumsum_1 = grid.cumsum(0);  grid = None
        sub_1 = cumsum_1 - 0.5;  cumsum_1 = None
        truediv_1 = sub_1 / 8;  sub_1 = None
        points = torch.stack([truediv, truediv_1], dim=-1);  truediv = truediv_1 = None
        mul = 2 * points;  points = None
        sub_2 = mul - 1;  mul = None
        matmul = sub_2 @ L_self_buffers_projection_;  sub_2 = L_self_buffers_projection_ = None
        angles = 6.283185307179586 * matmul;  matmul = None
        sin = angles.sin()
        cos = angles.cos();  angles = None
        cat = torch.cat([sin, cos], dim=-1);  sin = cos = None
        positions = cat.flatten(0, 1);  cat = None
        flatten_1 = L_features_.flatten(2);  L_features_ = None
        image = flatten_1.transpose(1, 2);  flatten_1 = None
        placed = image + positions;  positions = None
        linear = torch.nn.functional.linear(L_self_parameters_tokens_, L_self_modules_to_image_modules_query_parameters_weight_, L_self_modules_to_image_modules_query_parameters_bias_);  L_self_modules_to_image_modules_query_parameters_weight_ = L_self_modules_to_image_modules_query_parameters_bias_ = None
        unflatten = linear.unflatten(-1, (4, -1));  linear = None
        q = unflatten.transpose(1, 2);  unflatten = None
        linear_1 = torch.nn.functional.linear(placed, L_self_modules_to_image_modules_key_parameters_weight_, L_self_modules_to_image_modules_key_parameters_bias_);  L_self_modules_to_image_modules_key_parameters_weight_ = L_self_modules_to_image_modules_key_parameters_bias_ = None
        unflatten_1 = linear_1.unflatten(-1, (4, -1));  linear_1 = None
        k = unflatten_1.transpose(1, 2);  unflatten_1 = None
        linear_2 = torch.nn.functional.linear(image, L_self_modules_to_image_modules_value_parameters_weight_, L_self_modules_to_image_modules_value_parameters_bias_);  L_self_modules_to_image_modules_value_parameters_weight_ = L_self_modules_to_image_modules_value_parameters_bias_ = None
        unflatten_2 = linear_2.unflatten(-1, (4, -1));  linear_2 = None
        v = unflatten_2.transpose(1, 2);  unflatten_2 = None
        scaled_dot_product_attention = torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=None);  q = k = v = None
        transpose_4 = scaled_dot_product_attention.transpose(1, 2);  scaled_dot_product_attention = None
        flatten_2 = transpose_4.flatten(2);  transpose_4 = None
        linear_3 = torch.nn.functional.linear(flatten_2, L_self_modules_to_image_modules_out_parameters_weight_, L_self_modules_to_image_modules_out_parameters_bias_);  flatten_2 = L_self_modules_to_image_modules_out_parameters_weight_ = L_self_modules_to_image_modules_out_parameters_bias_ = None
        add_1 = L_self_parameters_tokens_ + linear_3;  L_self_parameters_tokens_ = linear_3 = None
        queries = torch.nn.functional.layer_norm(add_1, (64,), L_self_modules_token_norm_parameters_weight_, L_self_modules_token_norm_parameters_bias_, 1e-05);  add_1 = L_self_modules_token_norm_parameters_weight_ = L_self_modules_token_norm_parameters_bias_ = None
        linear_4 = torch.nn.functional.linear(placed, L_self_modules_to_tokens_modules_query_parameters_weight_, L_self_modules_to_tokens_modules_query_parameters_bias_);  placed = L_self_modules_to_tokens_modules_query_parameters_weight_ = L_self_modules_to_tokens_modules_query_parameters_bias_ = None
        unflatten_3 = linear_4.unflatten(-1, (4, -1));  linear_4 = None
        q_1 = unflatten_3.transpose(1, 2);  unflatten_3 = None
        linear_5 = torch.nn.functional.linear(queries, L_self_modules_to_tokens_modules_key_parameters_weight_, L_self_modules_to_tokens_modules_key_parameters_bias_);  L_self_modules_to_tokens_modules_key_parameters_weight_ = L_self_modules_to_tokens_modules_key_parameters_bias_ = None
        unflatten_4 = linear_5.unflatten(-1, (4, -1));  linear_5 = None
        k_1 = unflatten_4.transpose(1, 2);  unflatten_4 = None
        linear_6 = torch.nn.functional.linear(queries, L_self_modules_to_tokens_modules_value_parameters_weight_, L_self_modules_to_tokens_modules_value_parameters_bias_);  L_self_modules_to_tokens_modules_value_parameters_weight_ = L_self_modules_to_tokens_modules_value_parameters_bias_ = None
        unflatten_5 = linear_6.unflatten(-1, (4, -1));  linear_6 = None
        v_1 = unflatten_5.transpose(1, 2);  unflatten_5 = None
        scaled_dot_product_attention_1 = torch.nn.functional.scaled_dot_product_attention(q_1, k_1, v_1, attn_mask=None);  q_1 = k_1 = v_1 = None
        transpose_8 = scaled_dot_product_attention_1.transpose(1, 2);  scaled_dot_product_attention_1 = None
        flatten_3 = transpose_8.flatten(2);  transpose_8 = None
        linear_7 = torch.nn.functional.linear(flatten_3, L_self_modules_to_tokens_modules_out_parameters_weight_, L_self_modules_to_tokens_modules_out_parameters_bias_);  flatten_3 = L_self_modules_to_tokens_modules_out_parameters_weight_ = L_self_modules_to_tokens_modules_out_parameters_bias_ = None
        add_2 = image + linear_7;  image = linear_7 = None
        image_1 = torch.nn.functional.layer_norm(add_2, (64,), L_self_modules_image_norm_parameters_weight_, L_self_modules_image_norm_parameters_bias_, 1e-05);  add_2 = L_self_modules_image_norm_parameters_weight_ = L_self_modules_image_norm_parameters_bias_ = None
        transpose_9 = image_1.transpose(1, 2);  image_1 = None
        reshape = transpose_9.reshape((1, 64, 8, 8));  transpose_9 = None
        conv_transpose2d = torch.nn.functional.conv_transpose2d(reshape, L_self_modules_upscale_parameters_weight_, L_self_modules_upscale_parameters_bias_, (2, 2), (0, 0), (0, 0), 1, (1, 1));  reshape = L_self_modules_upscale_parameters_weight_ = L_self_modules_upscale_parameters_bias_ = None
        pixels = torch.nn.functional.gelu(conv_transpose2d);  conv_transpose2d = None
        input_1 = torch.nn.functional.linear(queries, L_self_modules_mlp_modules_0_parameters_weight_, L_self_modules_mlp_modules_0_parameters_bias_);  queries = L_self_modules_mlp_modules_0_parameters_weight_ = L_self_modules_mlp_modules_0_parameters_bias_ = None
        input_2 = torch.nn.functional.relu(input_1, inplace=False);  input_1 = None
        input_3 = torch.nn.functional.linear(input_2, L_self_modules_mlp_modules_2_parameters_weight_, L_self_modules_mlp_modules_2_parameters_bias_);  input_2 = L_self_modules_mlp_modules_2_parameters_weight_ = L_self_modules_mlp_modules_2_parameters_bias_ = None
        flatten_4 = pixels.flatten(2);  pixels = None
        matmul_1 = input_3 @ flatten_4;  input_3 = flatten_4 = None
        unflatten_6 = matmul_1.unflatten(-1, (16, 16));  matmul_1 = None
        return (unflatten_6,)
