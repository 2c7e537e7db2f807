# What `model.half()` would give: every parameter goes low, and the model's own upcasts stay.
version: 1
keep_upcasts: true
