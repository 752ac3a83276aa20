"""The Deep Graph Library."""

from torchlint.libraries.library import FILE, Library, Names, words

LIBRARY = Library(
    packages=words("dgl"),
    networks=Names("dgl.nn.*[A-Z]*"),
    readers={FILE: Names("dgl.load_graphs")},
)
