from support import write

from torchlint.analysis.files import Project
from torchlint.analysis.values import parameters
from torchlint.analysis.values.frames import Evaluator
from torchlint.analysis.values.kinds import Place

PROGRAM = """
    import torch

    def evaluate(net):
        net.train()

    def train(epochs, device):
        evaluate(torch.nn.Linear(8, 8).to(device))

    train(3, torch.device("cpu"))
"""


def test_a_method_of_the_same_name_hides_no_caller(tmp_path):
    project = Project(write(tmp_path, {"a.py": PROGRAM}))
    train = next(each for each in project.scope(tmp_path / "a.py").nested.values() if each.name == "train")
    frame = Evaluator(train.module.file).frame(train)
    (epochs,), (device,) = (parameters.values(each, frame) for each in train.positional)
    assert (epochs.value, device.place) == (3, Place.CPU)
