"""WebDataset."""

from torchlint.libraries.library import FILE, Library, Names, words
from torchlint.libraries.pytorch import LOADER_PARAMETERS

_PIPELINES = Names("webdataset.WebDataset webdataset.DataPipeline")

LIBRARY = Library(
    packages=words("webdataset"),
    shards_itself=Names("webdataset.*"),
    chainable=_PIPELINES,
    costly_datasets={FILE: _PIPELINES},
    loaders={LOADER_PARAMETERS: Names("webdataset.WebLoader")},
)
