# Also keeps normalisation, embeddings and the steep functions in float32, at the price of more casts.
version: 1
extends: default
fp32_only_functions:
  - torch.nn.functional.softmax
  - torch.nn.functional.layer_norm
  - torch.nn.functional.group_norm
  - torch.nn.functional.batch_norm
  - torch.nn.functional.embedding
  - torch.exp
  - torch.log
  - torch.pow
  - torch.sigmoid
  - torch.tanh
  - torch.conv_transpose2d
preserved_parameters:
  - {function: torch.nn.functional.layer_norm, arguments: [weight, bias]}
  - {function: torch.nn.functional.group_norm, arguments: [weight, bias]}
  - {function: torch.nn.functional.rms_norm, arguments: [weight]}
