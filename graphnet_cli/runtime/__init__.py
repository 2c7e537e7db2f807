"""Make tensors, run graphs side by side, compare and repair."""
