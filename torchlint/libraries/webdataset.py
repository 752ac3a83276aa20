"""WebDataset."""

from torchlint.libraries.library import FILE, Library, Names, words
from torchlint.libraries.pytorch import LOADER_PARAMETERS

_PIPELINES = Names("webdataset.WebDataset webdataset.DataPipeline")

LIBRARY = Library(
    packages=words("webdataset"),
    shards_itself=Names("webdataset.*"),
    pipelines=Names("webdataset.DataPipeline"),
    stage_adders=words("compose"),
    fixed_sources=Names("webdataset.SimpleShardList webdataset.shardlists.SimpleShardList"),
    plain_stages=Names("webdataset.* !*.split_by_worker !*esampled* !*.rsample"),
    chainable=_PIPELINES,
    costly_datasets={FILE: _PIPELINES},
    loaders={LOADER_PARAMETERS: Names("webdataset.WebLoader")},
)
