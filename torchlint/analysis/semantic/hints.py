"""What a name suggests. This is weak evidence, used only when the code shows nothing better."""

import re


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


DEVICE = _pattern(r"device\d*$|^_?dev$|_dev$|^device_(name|str|type)$")
CPU = _pattern(r"cpu|host|offload")
DEVICE_INDEX = _pattern(r"(^|_)rank$|^(gpu|cuda|device)(_?(ids?|idx|index|num))?s?$|_gpu$")
DTYPE = _pattern(r"dtype$")
OPTIONS = _pattern(r"^_?(args?|opts?|options|cfg|conf|config|configs|params|flags|hparams|hps|settings|accelerator)$")
WANTS_CUDA = _pattern(r"^_?((use|is|has|with|enable|on|using)_?)?(cuda|gpu)(_?(is_)?(available|enabled|flag|mode))?$")
REFUSES_CUDA = _pattern(r"^((no|disable|without)_?(cuda|gpu|accel)|((use|force|on|only)_?)?cpu(_only)?)$")
_VERB = r"(?!_?(build|create|make|load|get|set|init|prepare|save|setup|wrap|unwrap|train|test|eval\w*|run|update)_)"
NETWORK = _pattern(
    rf"^{_VERB}(\w*_)?(model|net|network|backbone|encoder|decoder|generator|discriminator|unet)\d*$|^net_?[gd]$"
)
NETWORK_PART = _pattern(r"^forward|^(encode|get|extract)_(image|text|features?)|head$|^(features|classifier|fc)$")
LOSS = _pattern(r"criteri|loss")
OPTIMIZER = _pattern(r"optim|(^|_)opt($|_)|^adam|^sgd")
SCALER = _pattern(r"scaler")
LOADER = _pattern(r"loader|batches|dataset|(^|_)(iter|iterator|dl|ds|pbar|stream|generator)s?$|log_every")
EPOCH = _pattern(r"epoch")
MASK = _pattern(r"mask|^(keep|valid)$")
DISTRIBUTED = _pattern(r"distrib|world_?size|(^|_)ddp($|_)|^is_initialized$|multi_?gpu|^dist$")
TIMER = _pattern(r"timer|stopwatch|\b(tic|toc)\b")
CACHE = _pattern(r"cache|memo|preload|in_?memory|buffer|loaded")
PATH = _pattern(r"path|dir|root|folder|file|\.(txt|csv|json|lst)$|/")
TRANSFORM = _pattern(r"transform|augment|tfms?$|preprocess")
POST_PROCESSING = _pattern(r"nms|suppress|post_?proc|numpy|cpu|sync|wait|decode|search|sample|save|draw|eval")
TIME_LIMIT = _pattern(r"sleep|wait|timeout|deadline|remaining")
WAITING = _pattern(r"(^|_)(sync|synchronize|synchronise|barrier)$")
SHARDING = _pattern(r"worker_info|worker_id|split_by_worker|shard|num_workers")
MODULE = _pattern(r"(^|_)(module|layer|block|vae|pipe|pipeline|transformer|head|norm|conv|criterion|lora|tower)s?\d*$")
BUILDS_NETWORK = _pattern(r"^(build|create|make|load|get|init)_\w*(model|net|encoder|decoder|vae|module|layer)")
PIPELINE = _pattern(r"pipe|predictor")
METER = _pattern(r"meter|average|avg|mean")
WARM_UP = _pattern(r"warm|dry.?run|cold|first.?(call|run|token)")
RANDOMNESS = _pattern(r"rand|shuffle|choice|rng|multinomial|queue|recv|socket")
MEMORY_RESET = _pattern(r"reset_(peak|max)_memory")
SHAPE = _pattern(r"(^|_)(shape|dims|sizes)$")
POPULATION = _pattern(r"vocab|(^|_)n?(node|edge|ent|entity|entitie|user|item)s?(_|$)")
HANDFUL = _pattern(r"(layers?|heads?|anchors?|directions?|beams?|beam_(size|width)|^(top_?)?k)$")
