"""Sparse kernels for graph propagation. They need only torch, NumPy and Numba."""

from pasca_kernels.product import spmm

__all__ = ["spmm"]
