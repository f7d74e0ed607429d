"""Compiling kernels, and running them on the CPU or on CUDA."""
