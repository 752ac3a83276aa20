"""OpenMMLab's mmcv and mmengine."""

from torchlint.libraries.library import FILE, IMAGE, VIDEO, Library, Names, words

LIBRARY = Library(
    packages=words("mmcv mmengine"),
    gpu_wrappers=Names("*.MMDataParallel"),
    settings_containers=Names("*.ConfigDict"),
    registries=Names("mmcv.*.Registry mmengine.*Registry"),
    base_config_folders=words("_base_"),
    readers={IMAGE: Names("mmcv.imread mmcv.imfrombytes")},
    described_readers={
        IMAGE: Names("LoadImageFromFile LoadMultiViewImageFromFiles RawFrameDecode"),
        VIDEO: Names("DecordDecode"),
        FILE: Names("LoadPointsFromFile"),
    },
    timer_starts=Names("mmcv.Timer mmcv.Timer.start mmengine.*Timer mmengine.*Timer.start"),
    timer_stops=Names("mmcv.Timer.since_start mmengine.*Timer.since_start"),
    timing_managers=Names("mmcv.Timer mmengine.*Timer"),
)
