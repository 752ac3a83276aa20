"""Libraries of datasets that are read as streams."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("streaming litdata"),
    shards_itself=Names("streaming.* litdata.*"),
)
