"""einops."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("einops"),
    harmless=Names("einops.*"),
    pass_through=Names("einops.rearrange einops.repeat einops.reduce"),
)
