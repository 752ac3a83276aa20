"""Running a small program on a made-up machine, with a `torch` that is as strict as the real one about devices."""

import builtins
import functools
import types
from dataclasses import dataclass, field


@dataclass
class Machine:
    gpus: int
    environ: dict = field(default_factory=dict)
    has_mps: bool = False
    seen: list = field(default_factory=list)
    """The environment as torch was loaded, and as CUDA was set up."""
    busy: set = field(default_factory=set)
    readings: list = field(default_factory=list)
    """For each read of the clock, whether work was still queued."""

    def run(self, program, name="__main__", importer=None):
        """What it raised, or None. `importer` is the script that imports it as `name`."""
        modules = {"os": types.SimpleNamespace(environ=self.environ), "time": types.SimpleNamespace(time=self._now)}

        def load(module, *details):
            if module == "torch" and module not in modules:
                self.seen.append(dict(self.environ))
                modules[module] = _torch(self)
            return modules.get(module) or __import__(module, *details)

        scope = vars(modules.setdefault(name, types.ModuleType(name)))
        scope["__builtins__"] = {**vars(builtins), "__import__": load, "print": lambda *_: None}
        try:
            exec(_compiled(program), scope)
            if importer is not None:
                exec(importer, {"__builtins__": scope["__builtins__"]})
            elif name != "__main__":
                scope["use_from_another_file"]()
        except Exception as error:
            return error
        return None

    def _now(self):
        self.readings.append(bool(self.busy))
        return len(self.readings)


@functools.lru_cache(maxsize=8)
def _compiled(program):
    return compile(program, "<program>", "exec")


def _torch(machine):
    class device:
        def __init__(self, name):
            text = f"cuda:{name}" if type(name) is int and name >= 0 and machine.gpus else name
            if not isinstance(text, (str, device)) or str(text).partition(":")[0] not in ("cpu", "cuda", "mps"):
                raise RuntimeError(f"not a device: {name!r}")
            self.text = str(text)
            self.type, _, number = self.text.partition(":")
            self.index = int(number or 0)

        def __str__(self):
            return self.text

    def use(name):
        if (chosen := device(name)).type == "cuda":
            if chosen.index >= machine.gpus:
                raise RuntimeError(f"no such GPU: {name}")
            machine.seen += [dict(machine.environ)] * (len(machine.seen) == 1)
        if chosen.type == "mps" and not machine.has_mps:
            raise RuntimeError("no MPS")
        return chosen

    def synchronize(name=None):
        if (chosen := use("cuda" if name is None else name)).type != "cuda":
            raise ValueError(f"expected a cuda device, but got {name}")
        machine.busy.discard(chosen.index)

    class Thing:
        """A tensor or a module."""

        def __init__(self, *sizes):
            self.device = device("cpu")

        is_cuda = property(lambda self: self.device.type == "cuda")

        def to(self, name):
            self.device = self.device if name is None else use(name)
            return self

        def cuda(self, number=None):
            return self.to("cuda" if number is None else number)

        def __call__(self, rows):
            machine.busy |= {self.device.index} if self.is_cuda else {self.device.type} - {"cpu"}

    namespace = types.SimpleNamespace
    return namespace(
        device=device,
        ones=Thing,
        nn=namespace(Linear=Thing),
        cuda=namespace(
            is_available=lambda: machine.gpus > 0, device_count=lambda: machine.gpus, synchronize=synchronize
        ),
        backends=namespace(mps=namespace(is_available=lambda: machine.has_mps)),
        mps=namespace(is_available=lambda: machine.has_mps, synchronize=lambda: machine.busy.discard(use("mps").type)),
        accelerator=namespace(
            current_accelerator=lambda: device("cuda") if machine.gpus else None,
            is_available=lambda: machine.gpus > 0,
            synchronize=synchronize,
        ),
    )
