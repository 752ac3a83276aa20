"""A question that can give no finding is kept to a budget, though a value in it would be costly to work out.

Each case has a twin that lacks the cheap evidence. The twin must pay, which shows that the budget can be broken.
"""

import textwrap
from typing import NamedTuple

import pytest
from support import lint, write

BUDGET = 150
COSTLY = (
    "import torch\ndef costly(rows):\n" + "    rows = rows + 1\n" * 150 + "    return torch.rand(99).cuda() + rows\n"
)
START = """\
import time, numpy, torch, tracker
from torch.utils.data import DataLoader, Dataset, IterableDataset
from costly import costly
net = torch.nn.Linear(2, 2).cuda()
"""
METER = """
    import time
    class Meter:
        def report(self):
            self.seconds = time.time() - self.began
    def lap(net, rows):
        began = time.time()
        net(rows)
        print(time.time() - began)
"""
SAMPLES = """
    from costly import costly
    from torch.utils.data import Dataset
    class Samples(Dataset):
        def __getitem__(self, index):
            return costly(index).sum()
"""
ELEMENTS = "def show(rows):\n    scores = {}\n    for at in range(99):\n        print(float(scores[at]))\n"
NOISY = """\
class Noisy(Dataset):
    def __init__(self):
        self.source = make()
    def __getitem__(self, index):
        return self.source.normal()
DataLoader(Noisy(), num_workers=4)
"""
KIT = """
    import numpy, torch
    LongTensor = torch.cuda.LongTensor
    make = numpy.random.default_rng
    class Track:
        def mean(self):
            return numpy.zeros(99)
"""
SPAWNING = """
    from samples import Samples
    {}
    loader = DataLoader(Samples(), num_workers=4, multiprocessing_context="spawn")
"""


class Case(NamedTuple):
    code: str
    program: str
    cheap: str
    twin: str
    others: dict = {}  # noqa: RUF012


CASES = {
    "elements of a download": Case("TL311", ELEMENTS, 'costly(rows).to("cpu").squeeze(0)', "costly(rows).squeeze(0)"),
    "elements of an array": Case("TL311", ELEMENTS, "numpy.stack([costly(rows)])", "torch.stack([costly(rows)])"),
    "elements in a loop that slices": Case(
        "TL311", ELEMENTS.format("costly(rows)") + "        print({})\n", "rows[:at]", "rows[0]"
    ),
    "a move of what is used as a module": Case(
        "TL310", "def build():\n    made = costly(0)\n    made.to('cpu')\n    made.{}()\n", "eval", "sum"
    ),
    "a move of what is asserted to be a module": Case(
        "TL310",
        "def build():\n    made = costly(0)\n    made.to('cpu')\n    assert isinstance(made, {})\n",
        "torch.nn.Module",
        "object",
    ),
    "a list of scalars": Case(
        "TL303", "numpy.seterr()\ndef pack():\n    return torch.tensor([costly(0).{}()])\n", "item", "numpy"
    ),
    "an upload of what isn't bytes": Case(
        "TL306",
        "kind = torch.uint8\nframes = torch.zeros(9, dtype={})\nframes = frames.to(costly(0).device, torch.float32)\n",
        "torch.int64",
        "kind",
    ),
    "an iterator of what is made anew": Case(
        "TL205",
        "def train(loader):\n    made = costly(0)\n    for _ in range(9):\n        next(iter({})).backward()\n",
        "costly(0)",
        "made",
    ),
    "a library's method with a timer helper's name": Case(
        "TL101",
        "from meter import Meter\ndef publish():\n    card = {}(costly(0))\n    card.report()\n",
        "tracker.make_card",
        "iter",
        {"meter.py": METER},
    ),
    "a timer within one call of a helper": Case(
        "TL101",
        "from meter import lap\ndef step(rows):\n    return net(costly(rows))\n{}\n",
        "lap(step, 0)",
        "began = time.time()\nstep(0)\nprint(time.time() - began)",
        {"meter.py": METER.replace("net(rows)", "(net if rows else net)(rows)")},
    ),
    "a library's context manager": Case(
        "TL101", "def log():\n    print(time.time())\n    with {}(costly(0)):\n        pass\n", "tracker.span", "iter"
    ),
    "a function whose inner timer is only called": Case(
        "TL101",
        "def outer(rows):\n    def stamp():\n        return time.time()\n    return stamp{}\nouter(costly(0))\n",
        "()",
        "",
    ),
    "generators, in a file that only annotates with one": Case(
        "TL211",
        SPAWNING,
        "source: numpy.random.Generator",
        "source = numpy.random.default_rng()",
        {"samples.py": SAMPLES},
    ),
    "generators, in a file where only a stream makes one": Case(
        "TL211",
        SPAWNING.format("class Other({}):\n        source = numpy.random.default_rng()"),
        "IterableDataset",
        "Dataset",
        {"samples.py": SAMPLES},
    ),
    "callers, for a class that is only named like a loader": Case(
        "TL203",
        "class ListLoader({}):\n    pass\ndef make(rows):\n    return ListLoader(rows)\nmake(*costly(0))\n",
        "object",
        "DataLoader",
    ),
    "a spread entry that nobody asks for": Case(
        "TL203",
        "options = dict(num_workers=2)\nif tracker.on:\n    options['{}'] = costly(0)\nDataLoader([], **options)\n",
        "sampler",
        "num_workers",
    ),
    "collating, for a file that only asks for a device": Case(
        "TL201",
        "def describe(rows):\n    return {}\n",
        "rows.device.type == 'cuda'",
        "rows.to('cuda')",
        {"train.py": f"{START}import a\nDataLoader([], collate_fn=costly(0))\n"},
    ),
    "replicas, beside a file that only has a name like a wrapper's": Case(
        "TL212",
        "from settings import options\nDataLoader(costly(0))\n{}",
        "",
        "from torch.nn.parallel import DistributedDataParallel\n",
        {"settings.py": "from accelerate import DistributedDataParallelKwargs as options\n"},
    ),
}


def project(folder, case, variant):
    start = START.replace("net = torch.nn.Linear(2, 2).cuda()\n", "") if case.code == "TL201" else START
    program = start + textwrap.dedent(case.program).replace("{}", variant)
    return write(folder, {"a.py": program, "costly.py": COSTLY, **case.others}) / "a.py"


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_cheap_question_comes_first(tmp_path, counts, case):
    cheap, twin = (project(tmp_path / name, case, getattr(case, name)) for name in ("cheap", "twin"))
    assert lint(cheap, select=[case.code]) == []
    assert counts.pop("queries", 0) < BUDGET
    lint(twin, select=[case.code])
    assert counts["queries"] > 2 * BUDGET
    for each in (cheap, twin):
        assert lint(each, select=["ALL"], use_triggers=False) == lint(each, select=["ALL"])


@pytest.mark.parametrize(
    ("code", "program"),
    [
        ("TL311", ELEMENTS.format("[]\n    if rows:\n        scores = torch.rand(99)\n    scores = costly(0)")),
        ("TL311", ELEMENTS.format("costly(0).cpu().cuda()")),
        ("TL311", ELEMENTS.format("numpy.rand(99).cuda()").replace("(rows)", "(numpy=torch)") + "show(torch)\n"),
        ("TL310", "made = torch.rand(2)\nmade.cuda()\nmade = net\nmade.eval()\n"),
        ("TL310", "def build(wants):\n    made = torch.rand(2)\n    made.cuda()\n    if wants:\n        made.eval()\n"),
        (
            "TL201",
            "def pack(rows):\n    return torch.tensor(rows, **{'device': 'cuda'})\nDataLoader([], collate_fn=pack)\n",
        ),
        (
            "TL101",
            """
            import copy
            class Meter:
                def __enter__(self):
                    self.began = time.time()
                def __exit__(self, *error):
                    print(time.time() - self.began)
            with copy.copy(Meter()):
                net(costly(0))
            """,
        ),
        ("TL201", "from kit import LongTensor\ndevice = 0\nDataLoader([], collate_fn=lambda rows: LongTensor(rows))\n"),
        ("TL303", "from kit import Track\nnumpy.seterr()\ntorch.tensor([Track().mean()])\n"),
        ("TL211", "make = numpy.random.default_rng\n" + NOISY),
        ("TL211", "from numpy.random import RandomState as make\n" + NOISY),
        ("TL211", "make = {\n'new': numpy.random.default_rng,\n}['new']\n" + NOISY),
        ("TL211", "make = getattr(numpy.random, 'default_rng')\n" + NOISY),
        ("TL211", "from kit import make\ndevice = 0\n" + NOISY),
    ],
)
def test_what_only_looks_like_cheap_evidence_hides_nothing(tmp_path, code, program):
    start = START.replace(".cuda()", ".cuda()" * (code == "TL101"))
    kit = KIT if "kit" in program else ""
    write(tmp_path, {"a.py": start + textwrap.dedent(program), "costly.py": COSTLY, "kit.py": kit})
    assert [each.code for each in lint(tmp_path / "a.py", select=[code])] == [code]
