"""Which library names are models, loaders and wrappers, and what an unbound name usually means."""

import re

from torchlint.knowledge import words

NEVER_SHADOWED = words("torch torchvision numpy time timeit datetime os sys functools itertools argparse contextlib")
"""The tables describe these, so a project's own copy of one is never read."""

CONVENTIONAL_NAMES = {
    **{name: name for name in words("torch torchvision time timeit datetime argparse functools itertools cv2 h5py os")},
    "np": "numpy",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "Image": "PIL.Image",
    "partial": "functools.partial",
    "cycle": "itertools.cycle",
    "tqdm": "tqdm.tqdm",
    "perf_counter": "time.perf_counter",
    "default_timer": "timeit.default_timer",
    "contextmanager": "contextlib.contextmanager",
    "transforms": "torchvision.transforms",
    "datasets": "torchvision.datasets",
    "ImageFolder": "torchvision.datasets.ImageFolder",
    "Variable": "torch.autograd.Variable",
    **{
        name: f"torch.utils.data.{name}"
        for name in words("DataLoader Dataset IterableDataset TensorDataset Subset random_split DistributedSampler")
    },
}

OTHER_FRAMEWORKS = words("tensorflow keras mxnet jax flax paddle chainer mindspore jittor megengine oneflow mlx")

LOAD_TORCH = words(
    "torchvision torchaudio torch_geometric lightning pytorch_lightning accelerate timm monai peft kornia"
)
"""Importing one of these imports torch."""
GRAPH_PACKAGES = words("dgl torch_geometric torch_scatter torch_sparse")
LOADER_PACKAGES = words("torch torch_geometric monai torchdata")
_LOADER_CLASSES = words("DataLoader DataListLoader DenseDataLoader StatefulDataLoader")
_TORCH_PARAMETERS = (
    "dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn", "pin_memory",
    "drop_last", "timeout", "worker_init_fn",
)  # fmt: skip
LOADER_PARAMETERS = {"torch": _TORCH_PARAMETERS, "torchdata": _TORCH_PARAMETERS, "monai": ("dataset", "num_workers")}
"""Each package's positional ones."""

GPU_WRAPPERS = words("DataParallel DistributedDataParallel FullyShardedDataParallel MMDataParallel")
PASS_THROUGH = words("""
    torch.compile torch.jit.script torch.jit.trace torch.jit.freeze torch.jit.optimize_for_inference
    torch.autograd.Variable torch.nn.SyncBatchNorm.convert_sync_batchnorm copy.copy copy.deepcopy
    tqdm.tqdm tqdm.auto.tqdm tqdm.autonotebook.tqdm tqdm.notebook.tqdm tqdm.tqdm_notebook rich.progress.track
    builtins.iter builtins.reversed builtins.sorted builtins.list builtins.tuple itertools.cycle itertools.islice
    peft.get_peft_model einops.rearrange einops.repeat einops.reduce
""")
"""For the analyses, these return their first argument."""
BUILTINS_WITH_CALLBACKS = words("map filter sorted min max iter")

CONFIG_CONTAINERS = words("Namespace SimpleNamespace EasyDict CfgNode Munch AttrDict DotMap ConfigDict Box")
LIGHTNING_PACKAGES = words("lightning pytorch_lightning")
STEP_METHODS = words(
    "forward training_step validation_step test_step predict_step on_train_batch_start on_train_batch_end"
)
"""A module or a framework calls these for every batch."""
HANDLER_DECORATORS = words("route get post put patch delete websocket api api_route endpoint fastapi_endpoint api_view")
"""Flask's, FastAPI's, Django's, BentoML's and Modal's."""
HANDLER_METHODS = words("do_GET do_POST do_PUT")
SETS_THE_EPOCH = LIGHTNING_PACKAGES | words("accelerate ignite mmengine mmcv catalyst composer deepspeed")
"""These call a distributed sampler's `set_epoch` themselves."""
SHARDS_ITSELF = words("datasets webdataset torchdata streaming litdata")
"""The streams of these packages give each worker its own part."""

_NETWORK_MAKER = re.compile(
    r"torch\.nn\.(modules\.\w+\.)?(?!Parameter)[A-Z]\w*$|torch\.(hub|jit)\.load$|torchvision\.models\.[\w.]*(?<!Weights)$"
    r"|timm\.(models\.)?(create_model|[a-z]\w*\d\w*)$|segmentation_models_pytorch\.[A-Z]|monai\.networks\.nets\."
    r"|(torch_geometric|dgl)\.nn\.[\w.]*[A-Z]\w*$|efficientnet_pytorch\.|pretrainedmodels\."
    r"|(transformers|diffusers|peft)\.[\w.]*(Model|For[A-Z]|Autoencoder)\w*(\.from_(pretrained|config))?$"
)
_NETWORK_BASE = re.compile(r"\.(Module|LightningModule|PreTrainedModel|ModelMixin|ScriptModule)$")
_WAITS_INSIDE = re.compile(r"torchvision\.models\.detection\.|ultralytics|yolo|pipeline|predictor|mtcnn", re.IGNORECASE)
_LOSS = re.compile(r"Loss$|torch\.nn\.(Softmax|LogSoftmax|Sigmoid|Flatten|Identity|Dropout|CosineSimilarity)$")


def is_loader_class(name: str) -> bool:
    return name.partition(".")[0] in LOADER_PACKAGES and name.rpartition(".")[2] in _LOADER_CLASSES


def makes_network(name: str) -> bool:
    return bool(_NETWORK_MAKER.match(name) or _NETWORK_BASE.search(name))


def waits_inside(network: str) -> bool:
    """Detectors end in non-maximum suppression, which reads its result on the host; pipelines return host data."""
    return bool(_WAITS_INSIDE.search(network))


def is_light_module(name: str) -> bool:
    """Losses and the like: no weights, and little work."""
    return bool(_LOSS.search(name))


def is_optimizer(name: str) -> bool:
    return bool(re.search(r"\.(optim|optimizers?)\.(\w+\.)?[A-Z]\w*$|\.(AdamW?|SGD)$", name)) and "sched" not in name
