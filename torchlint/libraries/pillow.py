"""Pillow."""

from torchlint.libraries.library import IMAGE, Library, Names, words

LIBRARY = Library(
    packages=words("PIL"),
    conventional_names={"Image": "PIL.Image"},
    chainable=Names("PIL.*"),
    readers={IMAGE: Names("PIL.Image.open PIL.*ImageFile !PIL.ImageFile")},
)
