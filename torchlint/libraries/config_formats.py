"""Parsers of YAML and TOML."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("yaml toml tomli"),
    config_loaders=Names("yaml.safe_load yaml.load yaml.full_load yaml.unsafe_load toml.load tomli.load"),
)
