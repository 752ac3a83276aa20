"""h5py."""

from torchlint.libraries.library import FILE, Library, Names, words

LIBRARY = Library(
    packages=words("h5py"),
    conventional_names={"h5py": "h5py"},
    lazy_arrays=Names("h5py.*"),
    readers={FILE: Names("h5py.File")},
    shared_handles=Names("h5py.File"),
)
