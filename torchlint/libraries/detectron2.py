"""Detectron2 and fvcore."""

from torchlint.libraries.library import IMAGE, Library, Names, words

LIBRARY = Library(
    packages=words("detectron2 fvcore"),
    lazy_calls=Names("detectron2.config.LazyCall"),
    registries=Names("fvcore.*.Registry detectron2.*.Registry"),
    readers={IMAGE: Names("detectron2.data.detection_utils.read_image")},
    timer_starts=Names("fvcore.common.timer.Timer fvcore.common.timer.Timer.reset"),
    timer_stops=Names("fvcore.common.timer.Timer.seconds"),
)
