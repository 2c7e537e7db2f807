# The fewest casts that are right. Matmuls, convolutions and attention go low without being listed.
version: 1
preserved_parameters:
  # These kernels take half input with float32 parameters, so a large variance is kept at no cost.
  - {function: torch.nn.functional.batch_norm, arguments: [running_mean, running_var, weight, bias]}
  - {function: torch.nn.functional.instance_norm, arguments: [running_mean, running_var, weight, bias]}
