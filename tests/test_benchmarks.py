import shlex
import subprocess
import sys

from notebooks import notebook
from support import ROOT, command, environment, write

CHAINS = "import torch\na = torch.rand(2).clone().to(torch.half).cuda()\nb = torch.rand(2).cuda()\n"


def script(name, *arguments):
    words = [sys.executable, ROOT / "benchmarks" / name, *arguments]
    return subprocess.run([*map(str, words)], env=environment(), capture_output=True, text=True)


def test_scoring_counts_misses_and_fails_on_them(tmp_path):
    rows = ["repo\tcommit\tpath\tline\trule\tlabel\twhy", *(f"o/n\t0\ta.py\t{row}\tTL301\tbug\tx" for row in (2, 3))]
    write(tmp_path, {"checkouts/o+n/a.py": CHAINS, "labels.tsv": "\n".join(rows)})
    done = script("score.py", tmp_path / "checkouts", "--labels", tmp_path / "labels.tsv")
    assert (done.returncode, "precision 1.00, recall 0.50" in done.stdout) == (1, True)


def test_diffing_shows_what_one_version_adds(tmp_path):
    write(tmp_path / "one", {"a.py": CHAINS})
    done = script("diff.py", tmp_path, "--old", shlex.join(command("--ignore", "TL301")))
    assert done.stdout.startswith("+ one/a.py:2: note TL301")
    assert done.stdout.endswith("1 added, 0 removed\n")


def test_sampling_lists_unlabelled_findings(tmp_path):
    write(tmp_path / "one", {"a.py": CHAINS})
    assert script("sample.py", tmp_path, "--seed", "1").stdout.startswith("# TL301: 1 of 1\none/a.py:2:")


def test_a_sampled_finding_names_its_cell(tmp_path):
    write(tmp_path / "one", {"a.ipynb": notebook("import time", CHAINS)})
    assert "one/a.ipynb:cell 2:2:" in script("sample.py", tmp_path, "--seed", "1").stdout


CORRECT = """\
import time, torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, DistributedSampler

class Photos(Dataset):
    def __getitem__(self, index):
        return Image.open(f"{index}.jpg")

def join(samples):
    return torch.stack(
        samples
    )

photos = Photos()
sampler = DistributedSampler(photos)
loader = DataLoader(photos, sampler=sampler, num_workers=4, collate_fn=join)
net = torch.nn.Linear(8, 8).cuda()
for epoch in range(9):
    sampler.set_epoch(epoch)
    for batch in loader:
        rows = batch[0].to("cuda", dtype=torch.half)
        torch.cuda.synchronize()
        start = time.time()
        net(rows).sum().backward()
        torch.cuda.synchronize()
        print(time.time() - start)

def redundant():
    start = time.time()
    net(rows).cpu()
    torch.cuda.synchronize()
    print(time.time() - start)
encoders[0].to("cuda", dtype=torch.half)
"""


def test_each_kind_of_mutant_is_made_and_a_miss_is_explained(tmp_path):
    write(tmp_path / "one", {"a.py": CORRECT})
    done = script("mutants.py", tmp_path)
    assert done.stdout.splitlines() == [
        "wait one/a.py:32: fine, `net(rows).cpu()` waits for the GPU",
        "mutants found: chain 1 of 1, collate 1 of 1, set-epoch 1 of 1, wait 1 of 2, workers 1 of 1",
    ]
    assert done.returncode == 1


def test_queries_are_counted_by_rule_and_by_candidate(tmp_path):
    done = script("queries.py", write(tmp_path, {"a.py": CHAINS}))
    rows = [line.split() for line in done.stdout.splitlines() if "TL301" in line]
    assert (done.returncode, rows[0][3:]) == (0, ["TL301"])
    assert int(rows[0][0]) == sum(int(row[0]) for row in rows[1:]) > 0
