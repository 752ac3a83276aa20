"""Libraries of datasets that are read as streams."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("webdataset streaming litdata"),
    shards_itself=Names("webdataset.* streaming.* litdata.*"),
)
