# Written by graphnet half: the matmuls and matrices that stay in float32.
# Later runs may replace the lines that end in a checksum. A line that you add or change stays as it is.
version: 1
extends: default  # 05752317
overrides:
- {sample: '*', dtype: float16, precision: float32, node: /matmul/0}  # 8d74cc4e
- {sample: '*', dtype: float16, precision: float32, node: blocks.1.0.weight}  # d9ddaa2d
- {sample: '*', dtype: float16, precision: float32, node: blocks.1.0/linear/0}  # c09f227a
- {sample: '*', dtype: float16, precision: float32, node: positions}  # 33c01cfa
