"""Frameworks whose models look like PyTorch's, and aren't."""

from torchlint.libraries.library import Library, words

_PACKAGES = words("tensorflow keras mxnet jax flax paddle chainer mindspore jittor megengine oneflow mlx")

LIBRARY = Library(
    packages=_PACKAGES,
    other_frameworks=_PACKAGES,
)
