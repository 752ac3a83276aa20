"""OpenMMLab's mmcv and mmengine."""

from torchlint.libraries.library import IMAGE, Library, Names, words

LIBRARY = Library(
    packages=words("mmcv mmengine"),
    gpu_wrappers=Names("*.MMDataParallel"),
    settings_containers=Names("*.ConfigDict"),
    readers={IMAGE: Names("mmcv.imread mmcv.imfrombytes")},
)
