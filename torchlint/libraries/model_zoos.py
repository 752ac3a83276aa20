"""Collections of ready-made models."""

from torchlint.libraries.library import Library, Names, words

LIBRARY = Library(
    packages=words("segmentation_models_pytorch efficientnet_pytorch pretrainedmodels ultralytics"),
    networks=Names("segmentation_models_pytorch.[A-Z]* efficientnet_pytorch.* pretrainedmodels.*"),
    # What comes from the hub is named after its repository.
    waits_inside=Names("*ultralytics* *[Yy][Oo][Ll][Oo]* *[Pp]ipeline* *[Pp]redictor* *MTCNN* *mtcnn*"),
)
