"""Hugging Face's Accelerate."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("accelerate"),
    loads_torch=words("accelerate"),
    accelerators=Names("*.Accelerator *.PartialState"),
    preparing_methods=words("prepare prepare_model prepare_data_loader"),
)
