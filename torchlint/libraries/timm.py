"""timm."""

from torchlint.libraries.library import IMAGE, Library, Names, words

LIBRARY = Library(
    packages=words("timm"),
    loads_torch=words("timm"),
    networks=Names("timm.create_model timm.models.create_model timm.[a-z]*[0-9]* !timm.data.* !timm.*.*.*"),
    costly_datasets={IMAGE: Names("timm.data.*ImageDataset !*IterableImageDataset")},
)
