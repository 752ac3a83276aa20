"""Copies between the host and the GPU, and the tensors that are made for them."""
