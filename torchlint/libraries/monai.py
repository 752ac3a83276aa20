"""MONAI."""

from torchlint.libraries.library import IMAGE, Library, Names, words

_LOADING = Names("monai.transforms.LoadImage monai.transforms.LoadImaged")

LIBRARY = Library(
    packages=words("monai medmnist"),
    loads_torch=words("monai"),
    networks=Names("monai.networks.nets.*"),
    loaders={("dataset", "num_workers"): Names("monai.*DataLoader")},
    thread_switches=words("use_thread_workers"),
    readers={IMAGE: _LOADING},
    reading_transforms=_LOADING,
    applies_transforms=Names("monai.data.* medmnist.*"),
    cached_datasets=Names("*.CacheDataset *.SmartCacheDataset"),
    augmentations=Names("monai.transforms.*Rand* !*.RandomOrder"),
)
