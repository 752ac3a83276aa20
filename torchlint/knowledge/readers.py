"""What makes a sample costly: reading a file, decoding media, or augmenting at random."""

import re

from torchlint.knowledge import words

_READERS = {
    "decodes an image": """
        PIL.Image.open cv2.imread cv2.imdecode cv2.imreadmulti imageio.imread imageio.v2.imread imageio.v3.imread
        skimage.io.imread matplotlib.pyplot.imread matplotlib.image.imread scipy.misc.imread scipy.ndimage.imread
        tifffile.imread torchvision.io.read_image torchvision.io.decode_image torchvision.io.decode_jpeg
        torchvision.io.decode_png torchvision.io.image.read_image torchvision.datasets.folder.default_loader
        torchvision.datasets.folder.pil_loader mmcv.imread mmcv.imfrombytes jpeg4py.JPEG rawpy.imread rasterio.open
        nibabel.load SimpleITK.ReadImage pydicom.dcmread pydicom.read_file nrrd.read openslide.OpenSlide
        monai.transforms.LoadImage monai.transforms.LoadImaged
    """,
    "decodes audio": """
        librosa.load librosa.core.load soundfile.read soundfile.SoundFile torchaudio.load scipy.io.wavfile.read
        wave.open pydub.AudioSegment.from_file whisper.load_audio kaldiio.load_mat
    """,
    "decodes video": """
        cv2.VideoCapture torchvision.io.read_video decord.VideoReader av.open skvideo.io.vread imageio.get_reader
    """,
    "reads a file": """
        builtins.open io.open codecs.open gzip.open bz2.open lzma.open numpy.load numpy.loadtxt numpy.fromfile
        numpy.genfromtxt torch.load joblib.load scipy.io.loadmat scipy.sparse.load_npz h5py.File pandas.read_csv
        pandas.read_parquet pandas.read_pickle pandas.read_json pandas.read_hdf pandas.read_feather
        xml.etree.ElementTree.parse xml.etree.cElementTree.parse safetensors.torch.load_file trimesh.load
        trimesh.load_mesh open3d.io.read_point_cloud open3d.io.read_triangle_mesh plyfile.PlyData.read
        xarray.open_dataset netCDF4.Dataset torchvision.io.read_file dgl.load_graphs
    """,
}
READERS = {name: summary for summary, names in _READERS.items() for name in names.split()}
READER_METHODS = words("read_text read_bytes")
AUGMENTS = "augments at random"

_AUGMENTATION = re.compile(
    r"(torchvision\.transforms|monai\.transforms|torchio|kornia\.augmentation)\.[\w.]*?"
    r"(Rand(?!omApply|omChoice|omOrder)\w+|ColorJitter|AutoAugment|TrivialAugmentWide|AugMix|ElasticTransform)$"
    r"|albumentations\.[\w.]*?(Random\w+|\w*Flip|ShiftScaleRotate|Rotate|\w*Blur|\w*Noise|ColorJitter|Affine"
    r"|HueSaturationValue|\w*Distortion|ElasticTransform|CoarseDropout)$|imgaug\.augmenters\.|audiomentations\."
)
TRANSFORM_CONTAINERS = words("Compose Sequential RandomApply RandomChoice RandomOrder OneOf SomeOf")

_LIBRARY_DATASETS = {
    "decodes an image": """
        ImageFolder ImageNet CocoDetection CocoCaptions VOCDetection VOCSegmentation Cityscapes CelebA Places365
        Food101 Flowers102 OxfordIIITPet StanfordCars Caltech101 Caltech256 DTD EuroSAT GTSRB SUN397 LSUN LFWPeople
        Omniglot Flickr8k Flickr30k INaturalist Imagenette FGVCAircraft Country211 Kitti SBDataset WIDERFace
    """,
    "decodes video": "Kinetics UCF101 HMDB51",
    "reads a file": "DatasetFolder",
}
_TORCHVISION_DATASETS = {name: summary for summary, names in _LIBRARY_DATASETS.items() for name in names.split()}
DATASET_WRAPPERS = words("Subset ConcatDataset ChainDataset random_split StackDataset")
CACHING_DATASETS = words("CacheDataset SmartCacheDataset InMemoryDataset TensorDataset")
SHARED_HANDLES = words("h5py.File builtins.open io.open gzip.open zipfile.ZipFile tarfile.open cv2.VideoCapture")
"""Forked workers would share one file position, or one library state, through these."""


def is_augmentation(name: str) -> bool:
    return bool(_AUGMENTATION.match(name))


def applies_transforms(dataset: str) -> bool:
    return dataset.startswith(("torchvision.datasets.", "monai.data.", "torch_geometric.", "medmnist.", "datasets."))


def library_dataset_cost(name: str) -> str | None:
    last = name.rpartition(".")[2]
    if name.startswith("torchvision.datasets."):
        return _TORCHVISION_DATASETS.get(last)
    if name.startswith("torchaudio.datasets."):
        return "decodes audio"
    if name.startswith("timm.data.") and last == "ImageDataset":
        return "decodes an image"
    return None
