"""torchaudio."""

from torchlint.libraries.library import AUDIO, Library, Names, words

LIBRARY = Library(
    packages=words("torchaudio"),
    loads_torch=words("torchaudio"),
    readers={AUDIO: Names("torchaudio.load")},
    costly_datasets={AUDIO: Names("torchaudio.datasets.*")},
)
