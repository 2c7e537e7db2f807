version: 1
keep_upcasts: true  # rules.yaml:3
fp32_only_functions: []
low_precision_functions: []
preserved_parameters:
  - {function: torch.nn.functional.batch_norm, arguments: [running_mean, running_var, weight, bias]}  # default.yaml:5
  - {function: torch.nn.functional.instance_norm, arguments: [running_mean, running_var, weight, bias]}  # default.yaml:6
overrides:
  - {sample: '*', module: ['2'], precision: float32}  # rules.yaml:5
