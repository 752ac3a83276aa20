"""Hydra and OmegaConf."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("hydra omegaconf"),
    config_loaders=Names("omegaconf.OmegaConf.load"),
    config_mergers=Names("omegaconf.OmegaConf.merge"),
    overrides=Names("omegaconf.OmegaConf.from_cli omegaconf.OmegaConf.from_dotlist"),
    composers=Names("hydra.main"),
    instantiators=Names("hydra.utils.instantiate hydra.utils.call"),
    target_keys=("_target_",),
    pass_through=Names(
        "omegaconf.OmegaConf.create omegaconf.OmegaConf.to_container omegaconf.OmegaConf.to_object omegaconf.DictConfig"
    ),
)
