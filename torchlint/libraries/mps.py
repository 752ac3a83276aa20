"""Apple's GPUs."""

from torchlint.libraries.library import Backend, Library

LIBRARY = Library(
    backends=(Backend("mps", "torch.backends.mps.is_available", is_numbered=False),),
)
