"""What a name suggests, by its whole words. This is the last resort, for a value that the code doesn't show."""

import re
from functools import cached_property

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|/")


class Hint:
    def __init__(self, patterns: str) -> None:
        """Separated by spaces. Each matches whole words of a name, in lower case, without digits, joined by `_`."""
        self._patterns = patterns
        self._answers: dict[str, bool] = {}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![a-z])(?:{'|'.join(self._patterns.split())})(?![a-z])")

    def fits(self, name: str) -> bool:
        if name not in self._answers:
            self._answers[name] = bool(self._pattern.search("_".join(_WORD.findall(name)).lower()))
        return self._answers[name]


_NO_VERB = "^(?!(build|create|make|load|get|set|init|prepare|save|setup|wrap|unwrap|train|test|eval[a-z]*|run|update)_)"

DEVICE = Hint("(torch|my)?device$ dev$ ^device_(name|str|type)$")
ACCELERATOR = Hint("cuda gpus? accelerat(e|or) fabric")
CPU = Hint("cpu host offload")
DEVICE_INDEX = Hint("rank$ ^(gpu|cuda|device)(_?(ids?|idx|index|num))?s?$ (?<=_)gpu$")
DTYPE = Hint("dtype$")
OPTIONS = Hint("^(args?|opts?|options|cfg|conf|configs?|params|flags|hparams|hps|settings|accelerator)$")
WANTS_CUDA = Hint("^((use|is|has|with|enable|on|using)_?)?(cuda|gpu)(_?(is_)?(available|enabled|flag|mode))?$")
REFUSES_CUDA = Hint("^(no|disable|without)_?(cuda|gpu|accel)$ ^((use|force|on|only)_?)?cpu(_only)?$")
NETWORK = Hint(
    rf"{_NO_VERB}(\w*_)?(model|net|network|backbone|encoder|decoder|generator|discriminator|unet)$ ^net_?[gd]$"
)
NETWORK_PART = Hint("^forward ^(encode|get|extract)_(images?|texts?|features?) head$ ^(features|classifier|fc)$")
MODULE = Hint("(module|layer|block|vae|pipe|pipeline|transformer|head|norm|conv|criterion|lora|tower)s?$")
BUILDS_NETWORK = Hint(
    r"^(build|create|make|load|get|init)_(\w*_)?(model|u?net|network|encoder|decoder|vae|module|layer)s?"
)
HEAD = Hint("(b?box|roi|rcnn|det|detect|detection)_?heads?$")
PIPELINE = Hint("pipe pipeline predictor")
LOSS = Hint("criteri(on|a)s? (mse|b?ce|nll|l)?loss(es|fn|func)?")
OPTIMIZER = Hint("optims? optimi[sz]ers? opt ^adamw? ^sgd")
SCALER = Hint("(grad)?scaler")
LOADER = Hint(
    """
        (data|train|test|val|valid|eval)?loaders? batches datasets? (iter|iterator|dl|ds|pbar|stream|generator)s?$
        log_every
    """
)
DATA_LOADER = Hint("(data|train|test|val|valid|eval)?loaders?")
MASK = Hint("masks? masked ^(keep|valid)$")
DISTRIBUTED = Hint("distributed distrib world_?size ddp ^is_initialized$ multi_?gpus? ^dist$")
DEBUGGING = Hint("debug(ging)? verbose vis visuali[sz](e|ation) show plot dump")
RANK = Hint("rank")
MAIN_PROCESS = Hint("master main_(process|proc|worker) ^is_(main|primary|chief|leader)$ global_zero")
OWN_RANK = Hint("^((global|local|world|ddp|distributed|dist|dp)_)?rank$ ^process_index$")
SHARE = Hint("shard replicas process_index num_processes")
SAMPLER = Hint("(data|train)?samplers?")
NOT_A_SAMPLER = Hint("(data|train)?sets?$ ^ds$ collat(e|or) transforms? scheduler loss criterion logger writer module$")
EPOCH = Hint("epoch")
SEEDING = Hint("seed ^random(_state)?$ ^default_rng$")
EVALUATION = Hint("(val|valid|validation|test|eval|dev)(set|data|loader)?")
TRAINING = Hint("train(ing|set|data|loader)?")
LEARNER = Hint("(model|trainer|learner|solver|runner|engine|agent|algorithm|algo)$")
TRAINING_STEP = Hint("^(train|training)_(on_|one_)?(step|batch|iter)$ ^optimize_parameters$")
WORKERS = Hint("n?workers? ^(j|nw)$")
CACHE = Hint("cache[ds]? caching memo memoized? preload(ed)? in_?memory buffer(s|ed)? loaded")
PATH = Hint("(data|file)?(path|dir|root|folder)s? directory file(s|names?|list)? (txt|csv|json|lst)$ /")
TRANSFORM = Hint("transform(s|ation|ations)? augment(s|ation|ations)? tfms?$ preprocess(ing|or)?")
POST_PROCESSING = Hint(
    """
        nms suppress(ion)? post_?proc(ess|essor|essing)? numpy cpu sync wait decode search sample sampler save draw
        eval evaluate
    """
)
TIME_LIMIT = Hint("sleep wait timeout deadline remaining")
WAITING = Hint("(?<!no_)(sync|synchronize|synchronise|barrier)$")
SHARDING = Hint("worker_(info|id) split_by_worker shard(s|ed|ing)?")
STREAM = Hint("datasets? streams? ds pipe datapipe pipeline")
RANDOMNESS = Hint("rand random randint choice sample multinomial queue recv socket")
METER = Hint("meters? average avg mean")
WARM_UP = Hint("warm(up|ing)? dry_?run cold first_?(call|run|token)")
