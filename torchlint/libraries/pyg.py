"""PyTorch Geometric."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("torch_geometric torch_scatter torch_sparse"),
    loads_torch=words("torch_geometric"),
    networks=Names("torch_geometric.nn.*[A-Z]*"),
    loaders={("dataset",): Names.under("torch_geometric", "*.DataLoader *.DataListLoader *.DenseDataLoader")},
    own_collate=Names("torch_geometric.*"),
    applies_transforms=Names("torch_geometric.*"),
    cached_datasets=Names("*.InMemoryDataset"),
)
