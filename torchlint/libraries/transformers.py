"""Hugging Face's transformers, diffusers, peft and TRL."""

from torchlint.libraries.library import Library, LoaderBuilder, Names, words

_PACKAGES = ("transformers", "diffusers", "peft")

_TRAINER = LoaderBuilder(
    ("model", "args", "data_collator", "train_dataset"),
    renamed=(
        ("dataset", "train_dataset"),
        ("collate_fn", "data_collator"),
        ("num_workers", "dataloader_num_workers"),
        ("multiprocessing_context", "dataloader_multiprocessing_context"),
        ("pin_memory", "dataloader_pin_memory"),
        ("persistent_workers", "dataloader_persistent_workers"),
    ),
    defaults=(("pin_memory", True),),
    options="args",
    overridden_by=words("get_train_dataloader"),
    words=("Trainer", "train_dataset"),
)
_COMPONENTS = Names.under("diffusers", "vae unet transformer controlnet text_encoder text_encoder_2")

LIBRARY = Library(
    packages=words("transformers diffusers peft trl"),
    loads_torch=words("peft"),
    # The trainer has no `step_hooks`: it tests the loss for NaN on every step, so its hooks do follow a wait.
    waiting_methods=words("generate save_pretrained"),
    networks=Names("*.PreTrainedModel *.ModelMixin diffusers.*Pipeline.from_*")
    | Names(" ".join(f"{package}.*{kind}*" for package in _PACKAGES for kind in ("Model", "For[A-Z]", "Autoencoder"))),
    pass_through=Names("peft.get_peft_model"),
    loader_builders={_TRAINER: Names("transformers.*Trainer trl.*Trainer")},
    training_runs=Names("transformers.*Trainer.train trl.*Trainer.train"),
    record_parsing_methods=words("parse_args_into_dataclasses parse_json_file parse_yaml_file parse_args_and_config"),
    components=_COMPONENTS,
    launching_methods=Names("diffusers.vae.encode diffusers.vae.decode diffusers.Autoencoder*code"),
)
