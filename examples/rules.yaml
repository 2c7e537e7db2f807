version: 1
extends: default
fp32_only_functions: [torch.nn.functional.softmax, torch.exp]
low_precision_functions: [torch.conv_transpose2d]
preserved_parameters:
  - {function: torch.nn.functional.layer_norm, arguments: [weight, bias]}
  - {name: "*pos_embed*"}
overrides:
  - {sample: "loud_*", dtype: float16, node: [linear_2, layer_norm], precision: float32}
