"""The means to write a per-pixel law once and run it on CPU lanes or CUDA threads."""
