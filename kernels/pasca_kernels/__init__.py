"""Sparse kernels for graph propagation. They need torch, NumPy, Numba and, on a GPU, Triton."""

from pasca_kernels.product import spmm

__all__ = ["spmm"]
