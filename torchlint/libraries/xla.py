"""PyTorch/XLA, which records work and runs it later as a whole."""

from torchlint.libraries.library import Library, words

LIBRARY = Library(
    packages=words("torch_xla"),
    lazy_backends=words("torch_xla"),
)
