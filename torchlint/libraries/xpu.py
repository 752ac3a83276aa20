"""Intel's GPUs."""

from torchlint.libraries.library import Backend, Library

LIBRARY = Library(
    backends=(Backend("xpu", "torch.xpu.is_available"),),
)
