version: 1
extends: default
keep_upcasts: true
overrides:
  - {module: "2", precision: float32}
