"""torchaudio."""

from torchlint.libraries.library import AUDIO, Library, Names, words

LIBRARY = Library(
    packages=words("torchaudio"),
    loads_torch=words("torchaudio"),
    readers={AUDIO: Names("torchaudio.load torchaudio.load_with_torchcodec torchaudio.io.StreamReader")},
    costly_datasets={AUDIO: Names("torchaudio.datasets.*")},
)
