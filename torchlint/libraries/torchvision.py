"""torchvision."""

from torchlint.libraries.library import FILE, IMAGE, VIDEO, Library, Names, words


def _datasets(text: str) -> Names:
    return Names.under("torchvision.datasets", text) | Names.under("torchvision.datasets.*", text)


LIBRARY = Library(
    packages=words("torchvision"),
    loads_torch=words("torchvision"),
    never_shadowed=words("torchvision"),
    conventional_names={
        "torchvision": "torchvision",
        "transforms": "torchvision.transforms",
        "datasets": "torchvision.datasets",
        "ImageFolder": "torchvision.datasets.ImageFolder",
    },
    waiting_functions=Names("torchvision.ops.*nms torchvision.utils.save_image"),
    suppressions=words("nms batched_nms"),
    networks=Names("torchvision.models.* !*Weights"),
    network_collections=Names("torchvision.models"),
    waits_inside=Names("torchvision.models.detection.*"),
    readers={
        IMAGE: Names.under("torchvision.io", "read_image decode_image decode_jpeg decode_png image.read_image")
        | Names.under("torchvision.datasets.folder", "default_loader pil_loader"),
        VIDEO: Names("torchvision.io.read_video torchvision.io.VideoReader"),
        FILE: Names("torchvision.io.read_file"),
    },
    costly_datasets={
        IMAGE: _datasets("""
            ImageFolder ImageNet CocoDetection CocoCaptions VOCDetection VOCSegmentation Cityscapes CelebA Places365
            Food101 Flowers102 OxfordIIITPet StanfordCars Caltech101 Caltech256 DTD EuroSAT GTSRB SUN397 LSUN LFWPeople
            Omniglot Flickr8k Flickr30k INaturalist Imagenette FGVCAircraft Country211 Kitti SBDataset WIDERFace
        """),
        VIDEO: _datasets("Kinetics UCF101 HMDB51"),
        FILE: _datasets("DatasetFolder"),
    },
    applies_transforms=Names("torchvision.datasets.*"),
    sample_loaders=words("loader _load_image _load_target"),
    plain_datasets=Names("torchvision.*"),
    augmentations=Names("torchvision.transforms.*Rand* !*.RandomApply !*.RandomChoice !*.RandomOrder !*.get_params")
    | Names.under("torchvision.transforms", "*ColorJitter *AutoAugment *TrivialAugmentWide *AugMix *ElasticTransform"),
    transform_containers=Names("*.Compose *.RandomApply *.RandomChoice *.RandomOrder"),
    host_transforms=Names("torchvision.transforms.*"),
)
