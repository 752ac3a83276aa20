"""The roles that a library's names can have."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Names:
    """Dotted names as the code imports them, separated by spaces. Each may be a glob, and `!glob` takes some out."""

    def __init__(self, text: str = "") -> None:
        self._parts: tuple[tuple[str, ...], ...] = (tuple(text.split()),) if text.strip() else ()
        self._answers: dict[str, bool] = {}

    @classmethod
    def under(cls, prefix: str, text: str) -> Names:
        return cls(" ".join(f"{prefix}.{each}" for each in text.split()))

    def __or__(self, other: Names) -> Names:
        both = Names()
        both._parts = self._parts + other._parts
        return both

    def __bool__(self) -> bool:
        return bool(self._parts)

    def __contains__(self, name: str) -> bool:
        if name not in self._answers:
            package = name.partition(".")[0]
            self._answers[name] = any(_is_among(name, package, part) for part in self._parts)
        return self._answers[name]

    def has_any(self, names: Iterable[str]) -> bool:
        return any(each in self for each in names)

    @cached_property
    def endings(self) -> frozenset[str]:
        """The last part of each name, where that is written out."""
        lasts = (each.rpartition(".")[2] for part in self._parts for each in part if each[0] != "!")
        return frozenset(filter(str.isidentifier, lasts))

    @cached_property
    def packages(self) -> frozenset[str]:
        firsts = (each.partition(".")[0] for part in self._parts for each in part)
        return frozenset(filter(str.isidentifier, firsts))


def _is_among(name: str, package: str, patterns: tuple[str, ...]) -> bool:
    def matches(pattern: str) -> bool:
        if not re.search(r"[*?\[]", pattern):
            return pattern == name
        return pattern.startswith(("*", package)) and fnmatch.fnmatchcase(name, pattern)

    return any(map(matches, patterns)) and not any(matches(each[1:]) for each in patterns if each[0] == "!")


def role_of(name: str, table: Mapping[T, Names]) -> T | None:
    return next((key for key, names in table.items() if name in names), None)


@dataclass(frozen=True)
class Backend:
    """A kind of device that queues its work."""

    name: str
    """As in `torch.device(name)` and `torch.<name>.synchronize()`."""
    availability: str
    """The function that says whether the machine has one."""
    is_numbered: bool = True
    """Whether `synchronize` takes a device."""

    @property
    def module(self) -> str:
        return f"torch.{self.name}"


class LoaderBuilder(NamedTuple):
    """A function or class that makes a loader, which the user's code never sees."""

    parameters: tuple[str, ...]
    """The positional ones."""
    renamed: tuple[tuple[str, str], ...] = ()
    """`DataLoader`'s parameters, each with what it is called here."""
    defaults: tuple[tuple[str, object], ...] = ()
    """Those that aren't `DataLoader`'s."""
    options: str | None = None
    """The parameter for an object that holds those which aren't parameters."""
    overridden_by: frozenset[str] = frozenset()
    """A subclass with one of these methods makes its own loader."""
    words: tuple[str, ...] = ()
    """Code that uses it has all of these."""


class Switch(NamedTuple):
    """How a call turns a mode on."""

    parameter: str | None = None
    """The one that must be true. With none, the mode holds in the call's `with` block."""
    position: int | None = None


_NONE = Names()
AUGMENTS = "augments at random"
IMAGE, AUDIO, VIDEO, FILE = "decodes an image", "decodes audio", "decodes video", "reads a file"
"""What makes a sample costly, as a message puts it."""


@dataclass(frozen=True, eq=False, repr=False)
class Library:
    packages: frozenset[str] = frozenset()
    """The top-level names that are imported. A test keeps them out of the analyses."""
    backends: tuple[Backend, ...] = ()

    # Packages
    loads_torch: frozenset[str] = frozenset()
    """Importing one of these imports torch."""
    never_shadowed: frozenset[str] = frozenset()
    """A project's own copy of one of these is never read."""
    other_frameworks: frozenset[str] = frozenset()
    lazy_backends: frozenset[str] = frozenset()
    """Code that uses one runs on a device with no queue to wait for."""
    conventional_names: Mapping[str, str] = field(default_factory=dict)
    """What a name means in code that was pasted without its imports."""

    # Timing
    clocks: Names = _NONE
    synchronizers: Names = _NONE
    """Functions whose purpose is to wait for the GPU. They always do, so a timer can be charged for what they await."""
    waiting_functions: Names = _NONE
    """Those that read a result on the host, and so may wait. They only silence findings."""
    waiting_methods: frozenset[str] = frozenset()
    """Method names that wait on whatever they are called."""
    harmless: Names = _NONE
    """Functions that may be handed GPU data without reading it."""
    kernels: Names = _NONE
    """Functions that launch substantial work on their operands' device."""
    custom_operations: Names = _NONE
    """Base classes whose `apply` runs a `forward` on its arguments."""
    collectives: Names = _NONE
    """They queue an exchange between ranks."""
    barriers: Names = _NONE
    """Collectives that wait for the GPU under NCCL."""
    profilers: Names = _NONE
    """Context managers that wait on leaving, if they record the GPU."""
    timing_managers: Names = _NONE
    """Calls whose result times a `with` block or a decorated function. A method is named after its class."""
    timer_starts: Names = _NONE
    timer_stops: Names = _NONE
    """Likewise, calls that start a stopwatch and that read it."""
    benchmark_fixtures: frozenset[str] = frozenset()
    """A test's parameters that time the function that they are called with."""
    kernel_decorators: Names = _NONE
    """They make a function a kernel, which `kernel[grid](...)` launches."""
    suppressions: frozenset[str] = frozenset()
    """The names of non-maximum suppression, which ends a detector in a wait."""
    ranges: Names = _NONE
    """Iterables that only count."""
    step_methods: frozenset[str] = frozenset()
    """Methods that a framework calls for every batch."""
    step_hooks: tuple[tuple[str, str], ...] = ()
    """Pairs of methods that a trainer calls on either side of a step."""
    hook_owners: Names = _NONE
    """The base classes whose hooks those are."""
    trainers: Names = _NONE
    """They take the GPU unless their `accelerator` says otherwise."""
    handler_decorators: frozenset[str] = frozenset()
    handler_methods: frozenset[str] = frozenset()
    """With the decorators: what answers a request."""

    # Training
    anomaly_switches: Mapping[Switch, Names] = field(default_factory=dict)
    """They turn autograd's anomaly detection on. Among `trainers`, for that trainer's runs whatever was set before."""
    training_runs: Names = _NONE
    """Methods that run a whole training, named after their class."""

    # Models
    networks: Names = _NONE
    """Classes and functions that make a model."""
    network_collections: Names = _NONE
    """Modules from which `getattr` picks a maker of models."""
    waits_inside: Names = _NONE
    """Models whose call ends in a wait."""
    light_modules: Names = _NONE
    """No weights, and little work."""
    optimizers: Names = _NONE
    gpu_wrappers: Names = _NONE
    """They return their model, on the GPU."""
    replicating_wrappers: Names = _NONE
    """Those under which every rank trains a copy."""
    replicating_functions: Names = _NONE
    """They do that to the model that they are given, in place."""
    rank_getters: Names = _NONE
    accelerators: Names = _NONE
    """Objects whose `device` is the GPU."""
    process_counts: frozenset[str] = frozenset()
    """An accelerator's parameters that say how many processes it runs."""
    preparing_methods: frozenset[str] = frozenset()
    """An accelerator's methods that return what they are given, on the GPU and with its sampler looked after."""

    moving_methods: frozenset[str] = frozenset()
    """An accelerator's methods that upload data."""
    components: Names = _NONE
    """The attributes of a pipeline that are models, as `package.attribute`."""
    launching_methods: Names = _NONE
    """Their methods that run them, as `package.attribute.method`."""

    # Values
    pass_through: Names = _NONE
    """For the analyses, these return their first argument."""
    progress_bars: Names = _NONE
    """Those that wrap an iterable."""
    host_functions: Names = _NONE
    """They return a number or a string."""
    core_counts: Names = _NONE
    """They count the machine's cores."""
    array_functions: Names = _NONE
    """They return an array or one of its scalars."""
    array_makers: Names = _NONE
    """Those that return an array with dimensions."""
    keeps_dtype: Names = _NONE
    byte_readers: Names = _NONE
    """Given only a path, they return uint8."""
    array_generators: Names = _NONE
    """Objects whose methods return arrays."""
    dtype_modules: frozenset[str] = frozenset()
    """Modules whose `float32` and the like name a dtype."""
    lazy_arrays: Names = _NONE
    """Objects whose items are of their own kind, and whose slices are read into memory."""
    chainable: Names = _NONE
    """Objects whose methods return one of their own kind."""
    name_lookups: Names = _NONE
    """They give the module or class that a string names, or a table of them."""
    registries: Names = _NONE
    """Tables of classes by name."""
    base_config_folders: frozenset[str] = frozenset()
    """The configuration files in these take effect only where another one inherits them."""
    settings_containers: Names = _NONE
    """Objects whose attributes are the keywords or the dictionary that they were made from."""

    # Settings
    config_loaders: Names = _NONE
    """They parse the file, or the text of the file, that they are given."""
    config_mergers: Names = _NONE
    overrides: Names = _NONE
    """What the command line adds to a configuration."""
    composers: Names = _NONE
    """Decorators that compose their function's argument from `config_path`, `config_name` and lists of defaults."""
    config_providers: Names = _NONE
    """With these a program gives a composer settings that are in none of its files."""
    instantiators: Names = _NONE
    """They make the object that a table describes."""
    target_keys: tuple[str, ...] = ()
    """The keys under which such a table names its class."""
    argument_keys: tuple[str, ...] = ()
    """Those under which it holds that class's arguments, if they aren't beside the name."""
    lazy_calls: Names = _NONE
    option_decorators: Names = _NONE
    """Each declares a flag, as `add_argument` does, for a parameter of its function."""
    option_defaults: Names = _NONE
    """As a parameter's default, they make it a flag."""
    command_decorators: frozenset[str] = frozenset()
    """They make every parameter a flag."""
    record_decorators: frozenset[str] = frozenset()
    record_bases: Names = _NONE
    """With the decorators: what makes a class's annotations its fields."""
    field_makers: frozenset[str] = frozenset()
    record_parsers: Names = _NONE
    """They make an instance of such a class from the command line."""
    record_parsing_methods: frozenset[str] = frozenset()
    """They make an instance of each class that their parser was given."""
    validating_methods: frozenset[str] = frozenset()
    """They make an instance of their class from a table."""
    saves_arguments: frozenset[str] = frozenset()
    saved_arguments: frozenset[str] = frozenset()
    """Methods that keep the constructor's arguments, and the attributes where they do."""

    # Loading
    loader_builders: Mapping[LoaderBuilder, Names] = field(default_factory=dict)
    described_readers: Mapping[str, Names] = field(default_factory=dict)
    """Stages of a dataset that a dictionary describes, by the `type` that it gives them."""
    stream_bases: Names = _NONE
    """What an iterable dataset derives from."""
    loaders: Mapping[tuple[str, ...], Names] = field(default_factory=dict)
    """By their positional parameters."""
    thread_switches: frozenset[str] = frozenset()
    """A loader's parameters that make its workers threads."""
    process_contexts: Names = _NONE
    """They stand for the start method that they are given."""
    distributed_samplers: Names = _NONE
    """They take `DistributedSampler`'s parameters, and shuffle and share out as it does."""
    whole_samplers: Names = _NONE
    """Given only a dataset, they draw each of its indices once."""
    batch_samplers: Names = _NONE
    shared_memory: Names = _NONE
    """What a worker and the main process both see."""
    joiners: Names = _NONE
    """They go through all of their arguments."""
    counters: Names = _NONE
    """They count without end."""
    own_collate: Names = _NONE
    """Loaders that ignore a `collate_fn`."""
    readers: Mapping[str, Names] = field(default_factory=dict)
    """Functions, by what makes them costly."""
    reader_methods: frozenset[str] = frozenset()
    reading_transforms: Names = _NONE
    """Readers that read when their instance is called."""
    shared_handles: Names = _NONE
    """Forked workers would share one file position, or one library state, through these."""
    handle_reads: frozenset[str] = frozenset()
    """The methods by which one of those is read."""
    costly_datasets: Mapping[str, Names] = field(default_factory=dict)
    applies_transforms: Names = _NONE
    """Datasets that call the transforms they are given."""
    sample_loaders: frozenset[str] = frozenset()
    """The methods by which a subclass has a costly dataset read a sample."""
    dataset_wrappers: Names = _NONE
    cached_datasets: Names = _NONE
    plain_datasets: Names = _NONE
    """Whatever isn't listed as costly among these is known to be cheap."""
    shards_itself: Names = _NONE
    """Streams that give each worker its own part."""
    pipelines: Names = _NONE
    """Streams that only run the stages they are given."""
    stage_adders: frozenset[str] = frozenset()
    """Their methods that give the pipeline with more stages."""
    fixed_sources: Names = _NONE
    """First stages that give every worker the same items."""
    plain_stages: Names = _NONE
    """Later ones that don't choose items by worker."""
    tables: Names = _NONE
    """Datasets of columns, whose items and conversions are tables too."""
    table_conversions: frozenset[str] = frozenset()
    decoded_columns: Mapping[str, Names] = field(default_factory=dict)
    """Column types that are decoded when a row is read."""
    decoded_sources: Mapping[str, str] = field(default_factory=dict)
    """The first argument of a table's maker, where that makes its rows costly."""
    augmentations: Names = _NONE
    transform_containers: Names = _NONE
    host_transforms: Names = _NONE
    """They make a host tensor of an image."""
    random_draws: Names = _NONE
    """Functions that draw from a global generator, which each worker seeds afresh."""
    random_generators: Names = _NONE
    """They make a generator of its own, which a forked worker gets a copy of."""
    slow_calls: Names = _NONE
    """Those of the standard library that wait for a process, a server, a database or the clock."""
    live_sources: Names = _NONE
    """Queues and connections, which hand each item to one reader."""
    windows: Mapping[object, Names] = field(default_factory=dict)
    """Functions that wait for a person, by the one argument with which they still do."""

    # Tests
    test_decorators: frozenset[str] = frozenset()
    test_bases: frozenset[str] = frozenset()

    @classmethod
    def of_all(cls, libraries: Sequence[Library]) -> Library:
        stated = {each.name: [part for one in libraries if (part := getattr(one, each.name))] for each in fields(cls)}
        return cls(**{name: reduce(_merged, parts) for name, parts in stated.items() if parts})

    @cached_property
    def any_loader(self) -> Names:
        return _all_of(self.loaders)

    @cached_property
    def any_reader(self) -> Names:
        return _all_of(self.readers)


def _all_of(table: Mapping[Any, Names]) -> Names:
    found = Names()
    for each in table.values():
        found |= each
    return found


def _merged(one: Any, other: Any) -> Any:
    if isinstance(one, Mapping):
        return {
            **one,
            **{key: one[key] | each if isinstance(one.get(key), Names) else each for key, each in other.items()},
        }
    return one + other if isinstance(one, tuple) else one | other
