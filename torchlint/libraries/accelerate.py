"""Hugging Face's Accelerate."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("accelerate"),
    loads_torch=words("accelerate"),
    waiting_methods=words("wait_for_everyone"),
    accelerators=Names("*.Accelerator *.PartialState"),
    preparing_methods=words("prepare prepare_model prepare_data_loader"),
)
