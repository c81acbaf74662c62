"""Loops that numba compiles once for a machine, and that run without it or the GIL."""

from skytile.images.kernels.runtime import inline, kernel, operation

__all__ = ["inline", "kernel", "operation"]
