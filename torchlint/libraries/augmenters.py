"""Libraries of random augmentations."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("albumentations imgaug audiomentations torchio kornia"),
    loads_torch=words("kornia torchio"),
    augmentations=Names(
        "imgaug.augmenters.* audiomentations.* torchio.*Rand* kornia.augmentation.*Rand* kornia.*ColorJitter"
    )
    | Names.under(
        "albumentations",
        """
            *Random* *Flip *Rotate *Blur *Noise *ColorJitter *Affine *HueSaturationValue *Distortion *ElasticTransform
            *CoarseDropout
        """,
    ),
    transform_containers=Names("*.OneOf *.SomeOf"),
)
