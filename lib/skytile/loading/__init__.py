"""Tiles as tensors, for PyTorch and for Ray Train."""
