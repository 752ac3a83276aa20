"""Hugging Face's datasets."""

from torchlint.libraries.library import AUDIO, IMAGE, Library, Names, words

LIBRARY = Library(
    packages=words("datasets"),
    applies_transforms=Names("datasets.*"),
    shards_itself=Names("datasets.*"),
    tables=Names("datasets.*"),
    table_conversions=words("cast_column with_transform with_format"),
    decoded_columns={IMAGE: Names("datasets.*Image"), AUDIO: Names("datasets.*Audio")},
    decoded_sources={"imagefolder": IMAGE, "audiofolder": AUDIO},
)
