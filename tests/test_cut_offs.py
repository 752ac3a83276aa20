"""An analysis that runs out of budget may miss a finding, but must not invent one."""

import pytest
from support import FIXTURES, lint, write

from torchlint.analysis.values import frames

ON_THE_HOST = """
    import torch
    from torch.utils.data import DataLoader, Dataset

    def like(rows):
        device = rows.device
        return torch.ones(4).to(rows.device), torch.ones(4).to(device)

    class Rows(Dataset):
        def __getitem__(self, index):
            return like(torch.zeros(4))

    for batch in DataLoader(Rows(), num_workers=2, collate_fn=lambda samples: like(torch.zeros(4))):
        print(batch)
"""


def codes_at_each_budget(folder, monkeypatch):
    found = set()
    for budget in [*range(1, 120), frames.FUEL]:
        monkeypatch.setattr(frames, "FUEL", budget)
        found |= {each.code for each in lint(folder, select=["TL201", "TL202"])}
    return found


@pytest.mark.parametrize(("move", "codes"), [(".to(device)", set()), (".cuda()", {"TL201", "TL202"})])
def test_a_host_tensor_s_device_is_never_taken_for_a_gpu(tmp_path, monkeypatch, move, codes):
    folder = write(tmp_path, {"a.py": ON_THE_HOST.replace(".to(device)", move)})
    assert codes_at_each_budget(folder, monkeypatch) == codes


@pytest.mark.parametrize("case", ["chains.py", "clocks.py", "glances", "sizes.py", "starts.py", "transfers.py"])
def test_no_rule_fails_or_finds_more_on_a_small_budget(monkeypatch, case):
    def found():
        return {each.identity for each in lint(FIXTURES / "kinds" / case, select=["ALL"])}

    in_full = found()
    for budget in (2, 5, 12):
        monkeypatch.setattr(frames, "FUEL", budget)
        assert found() <= in_full, budget
