"""A project's own waiting functions, clocks, loaders and readers, from packages that torchlint can't see."""

import pytest
from command_line import places
from support import write

TIMER = """
    import time, torch
    from house import gpu
    from house.timing import stamp as now
    net = torch.nn.Linear(2, 2).cuda()
    began = {0}()
    net(None)
    {1}
    print({0}() - began)
"""
LOADER = """
    from house import Feeder, fetch
    from torch.utils.data import DataLoader
    class Scans:
        def __getitem__(self, index):
            return {0}(index)
    for batch in {1}(Scans(), batch_size=4):
        pass
"""


@pytest.mark.parametrize(
    ("setting", "program", "before", "after"),
    [
        ('waiting-functions = ["house.gpu.drain"]', TIMER.format("time.time", "gpu.drain()"), ["TL101"], ["TL105"]),
        ('clocks = ["timing.stamp"]', TIMER.format("now", ""), [], ["TL101"]),
        ('loader-classes = ["house.Feeder"]', LOADER.format("open", "Feeder"), [], ["TL203"]),
        ('costly-readers = ["fetch"]', LOADER.format("fetch", "DataLoader"), [], ["TL203"]),
    ],
)
def test_a_taught_name_changes_the_findings(tmp_path, setting, program, before, after):
    write(tmp_path, {"a.py": program, "torchlint.toml": setting})
    assert [[code for _, code in places(tmp_path, *flags)] for flags in (["--isolated"], [])] == [before, after]
