"""The loops around the laws: the only code that differs between the CPU and CUDA."""
