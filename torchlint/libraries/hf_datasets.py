"""Hugging Face's datasets."""

from torchlint.libraries.library import AUDIO, IMAGE, VIDEO, Library, Names, words

LIBRARY = Library(
    packages=words("datasets"),
    applies_transforms=Names("datasets.*"),
    shards_itself=Names("datasets.*"),
    tables=Names("datasets.*"),
    table_conversions=words("cast_column with_transform with_format"),
    decoded_columns={IMAGE: Names("datasets.*Image"), AUDIO: Names("datasets.*Audio"), VIDEO: Names("datasets.*Video")},
    decoded_sources={"imagefolder": IMAGE, "audiofolder": AUDIO, "videofolder": VIDEO},
)
