"""torchdata."""

from torchlint.libraries.library import Library, Names, words
from torchlint.libraries.pytorch import LOADER_PARAMETERS

LIBRARY = Library(
    packages=words("torchdata"),
    loaders={LOADER_PARAMETERS: Names("torchdata.*DataLoader")},
    distributed_samplers=Names("torchdata.*.StatefulDistributedSampler"),
    shards_itself=Names("torchdata.* !torchdata.*DataLoader"),
)
