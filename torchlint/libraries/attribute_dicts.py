"""Dictionaries whose items are read as attributes."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("easydict yacs munch attrdict dotmap"),
    settings_containers=Names("*.EasyDict *.CfgNode *.Munch *.AttrDict *.DotMap *.Box"),
)
