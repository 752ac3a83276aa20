"""Finds PyTorch timing and data-loading mistakes, and measures them on your GPU."""

__version__ = "0.1.0"
