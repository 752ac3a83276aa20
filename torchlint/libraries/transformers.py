"""Hugging Face's transformers, diffusers and peft."""

from torchlint.libraries.library import Library, Names, words

_PACKAGES = ("transformers", "diffusers", "peft")

LIBRARY = Library(
    packages=words("transformers diffusers peft"),
    loads_torch=words("peft"),
    # The trainer has no `step_hooks`: it tests the loss for NaN on every step, so its hooks do follow a wait.
    waiting_methods=words("generate save_pretrained"),
    networks=Names("*.PreTrainedModel *.ModelMixin")
    | Names(" ".join(f"{package}.*{kind}*" for package in _PACKAGES for kind in ("Model", "For[A-Z]", "Autoencoder"))),
    pass_through=Names("peft.get_peft_model"),
)
