"""Hydra and OmegaConf."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("hydra omegaconf"),
    config_loaders=Names("omegaconf.OmegaConf.load"),
    config_mergers=Names("omegaconf.OmegaConf.merge"),
    overrides=Names("omegaconf.OmegaConf.from_cli omegaconf.OmegaConf.from_dotlist"),
    composers=Names("hydra.main"),
    config_providers=Names(
        "hydra.core.config_store hydra.core.config_store.ConfigStore hydra.core.config_store.ConfigStore.instance"
        " hydra.plugins.search_path_plugin hydra.plugins.search_path_plugin.SearchPathPlugin"
        " hydra_zen.store hydra_zen.ZenStore"
    ),
    instantiators=Names("hydra.utils.instantiate hydra.utils.call"),
    target_keys=("_target_",),
    pass_through=Names(
        "omegaconf.OmegaConf.create omegaconf.OmegaConf.to_container omegaconf.OmegaConf.to_object omegaconf.DictConfig"
    ),
)
