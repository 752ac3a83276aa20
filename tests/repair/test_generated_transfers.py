"""A safe fix of a conversion keeps the tensor, down to its strides, and every effect in its order."""

import os
import random

import pytest

from torchlint import api

pytestmark = pytest.mark.filterwarnings("ignore:Creating a tensor from a list")
ROUNDS = int(os.environ.get("TORCHLINT_FIX_ROUNDS", "1"))
OPENING = "import numpy as np\nimport torch\nnp.random.seed(0)\n"
COPYING = ["torch.tensor({}, dtype=torch.float32)", "torch.tensor({}, dtype=torch.double)"]
SHARING = ["torch.DoubleTensor({})", "torch.as_tensor({}, dtype=torch.double)"]
FILLED = ["np.random.rand(2, 3, 4)", "np.arange(24).reshape(2, 3, 4)", "np.random.normal(0, 1, (4, 3, 2)) * 9"]
ARRAYS = {
    # What makes `rows` from a filled array, the builders, and whether the fix is safe.
    "as made": (["rows = {}", "rows = ({}).astype(np.float32)"], COPYING, True),
    "transposed": (["rows = ({}).T", "rows = ({}).transpose(2, 0, 1)"], COPYING, True),
    "reversed": (["rows = ({})[::-1]", "rows = ({})[:, ::-2].T"], [*COPYING, "torch.HalfTensor({})"], True),
    "read-only": (["rows = {}\nrows.flags.writeable = False"], [*COPYING, "torch.FloatTensor({})"], True),
    "empty": (["rows = ({}).ravel()[:0]", "rows = np.zeros((2, 0, 3))"], COPYING, False),
    "no rows": (["rows = ({})[:0]", "for n in (2, 0): rows = np.ones((n, 4))"], COPYING, False),
    "emptied in place": (["rows = np.ones((2, 2))\nrows.resize((0, 2), refcheck=False)"], COPYING, False),
    "scalar": (["rows = np.arange(4)[3]", "rows = np.ones((), np.int32)"], ["torch.ByteTensor({}).zero_()"], False),
    "large integers": (["rows = np.arange(2) + 2**60 + 2**36 + 1"], COPYING[:1], False),
    "memory kept": (["rows = np.ones(2)"] * 2, SHARING, False),
    "no dtype": (["rows, kind = np.ones(3), None"], ["torch.tensor({}, dtype=kind)"], False),
}

EFFECTS = """
import torch
log = []
device = "cuda" if torch.cuda.is_available() else "cpu"
rows, BYTES = torch.ones(2, 2).clone(), torch.ones(2, 2, dtype=torch.uint8)
def place():
    log.append("place")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
def kind():
    log.append("kind")
    return torch.float32
def flag():
    log.append("flag")
    return False
def size():
    log.append("size")
    return -1
def elsewhere():
    global device
    device = "meta"
def backend():
    log.append("backend")
    return torch.cuda
class Cards:
    @property
    def device(self):
        return place()
    def __getitem__(self, number):
        return place()
    def is_available(self):
        return not flag()
cards, part = Cards(), torch.nn.Linear(1, 1)
net = torch.nn.Linear(2, 2)
for x in torch.utils.data.DataLoader(rows, batch_size=2):
    net(x).sum().backward()
    {}
    result = x
"""
DEVICES = ["place()", "cards.device", "torch.device(cards[0])", "torch.device(place())"]
CODE = {
    "dropped device": "x = rows.to({d}).to({d})",
    "dropped statement": "x = rows.to({d})\nx = x.to({d})",
    "dropped dtype": "x = rows.to(device, kind()).to(kind())",
    "dropped flag": "x = rows.to(device).to(device, non_blocking=flag())",
    "dropped binding": "x = rows.to(device).to(device, non_blocking=(late := False))\nlog.append(late)",
    "rebound between": "x = x.to(device)\nelsewhere()\nx = x.to(device)",
    "moved between": "x = x.to(part.bias.device)\npart.to('meta')\nx = x.to(part.bias.device)",
    "swapped arguments": "x = rows.to(kind()).to({d})",
    "factory's dtype": "x = torch.ones(2, dtype=kind()).to(device).to(torch.half)",
    "factory's flag": "x = torch.zeros(512, 512).to(device, non_blocking=flag())",
    "factory's view": "x = torch.zeros(512, 512).view(size()).to(place())",
    "late cast": "x = BYTES.to(torch.float32 if not flag() else torch.float).to(place())",
    "viewed bytes": "x = BYTES.float().view(torch.int32).to(device).float()",
    "dropped receiver": "backend().empty_cache()",
    "dropped test": "if cards.is_available():\n    torch.cuda.empty_cache()",
}
INERT = [
    "x = rows.to(x.device).to(x.device)",
    "x = rows.to(torch.half).to(torch.device(device))",
    "x = rows.to(device)\nother = BYTES.to(device)\nx = x.to(device)",
    "x = torch.zeros(512, 512).view(x.size(0), -1).to(device)",
    "x = torch.zeros(512, 512).to(place())",
    "x = BYTES.float().view(size()).to(place())",
    "if torch.cuda.is_available():\n    torch.cuda.empty_cache()",
]


def outcome(program):
    exec(program, scope := {"__name__": "__main__"})
    made = scope["result"].detach()
    values = None if made.is_meta else made.tolist()
    layout = made.dtype, made.device, made.shape, made.stride(), made.untyped_storage().resizable()
    if "log" not in scope and not made.is_meta:
        made += 1  # which must not reach the array
    return values, layout, scope.get("log"), scope["rows"].tolist()


def fixed(folder, program):
    return api.fix_source(program, folder / "a.py", settings={"select": ["TL3"]}, isolated=True)


@pytest.mark.parametrize("kind", ARRAYS)
def test_a_tensor_from_an_array_is_the_one_from_its_lists(tmp_path, kind):
    pick, (makers, builders, is_safe) = random.Random(kind), ARRAYS[kind]
    for maker in makers * ROUNDS:
        program = f"{OPENING}{maker.format(pick.choice(FILLED))}\n"
        program += f"result = {pick.choice(builders).format('rows.tolist()')}\n"
        after = fixed(tmp_path, program)
        assert outcome(after) == outcome(program), after
        assert (after != program) is is_safe, after


@pytest.mark.parametrize(("shapes", "is_safe"), [(((2, 3), (2, 3)), True), (((0, 4), (0, 4)), False), ((0, 2), False)])
def test_a_tensor_from_one_array_is_the_one_from_several(tmp_path, shapes, is_safe):
    program = f"{OPENING}rows = np.ones({shapes[0]})\nother = np.ones({shapes[1]})\n"
    program += "result = torch.tensor([rows, other], dtype=torch.float32)\n"
    after = fixed(tmp_path, program)
    assert (outcome(after), after != program) == (outcome(program), is_safe)


def in_a_step(code):
    return EFFECTS.format(code.replace("\n", "\n    "))


@pytest.mark.parametrize("kind", CODE)
def test_no_effect_is_dropped_or_reordered(tmp_path, kind):
    pick = random.Random(kind)
    for device in pick.sample(DEVICES, min(ROUNDS + 1, len(DEVICES)) if "{d}" in CODE[kind] else 1):
        program = in_a_step(CODE[kind].format(d=device))
        assert api.check_source(program, tmp_path / "a.py", settings={"select": ["TL3"]}, isolated=True)
        assert outcome(fixed(tmp_path, program)) == outcome(program), device


@pytest.mark.parametrize("code", INERT)
def test_code_without_effects_is_still_fixed(tmp_path, code):
    program = in_a_step(code)
    after = fixed(tmp_path, program)
    assert (after != program, outcome(after)) == (True, outcome(program))
