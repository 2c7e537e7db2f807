# Written by graphnet convert. With --no-repair, these rules give the repaired samples again.
version: 1
extends: ../rules.yaml
overrides:
- sample: drawn
  dtype: float16
  precision: float32
  node: [input_2, input_3]
- sample: real
  dtype: float16
  precision: float32
  node: [input_2, input_3]
