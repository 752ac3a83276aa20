"""timm."""

from torchlint.libraries.library import IMAGE, Library, LoaderBuilder, Names, words

LIBRARY = Library(
    packages=words("timm"),
    loads_torch=words("timm"),
    networks=Names("timm.create_model timm.models.create_model timm.[a-z]*[0-9]* !timm.data.* !timm.*.*.*"),
    costly_datasets={IMAGE: Names("timm.data.*ImageDataset timm.data.create_dataset !*IterableImageDataset")},
    loader_builders={
        LoaderBuilder(("dataset",), defaults=(("num_workers", 1),), words=("create_loader",)): Names(
            "timm.data.create_loader"
        )
    },
)
