"""LMDB."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("lmdb"),
    shared_handles=Names("lmdb.open lmdb.Environment"),
    handle_reads=words("begin"),
)
