"""Jobs with several ranks and machines: their shares of the data, a slow one, their cores, and how they end."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
from data_jobs import DATA_RULES, HEAD, marked, upheld
from support import command, environment, run, write

from torchlint.verify.diagnose.step.lag import lag_of
from torchlint.verify.launch import stopping
from torchlint.verify.launch.outcome import Run
from torchlint.verify.launch.peers import note_desertion
from torchlint.verify.recording import End
from torchlint.verify.runtime import neighbours
from torchlint.verify.runtime.neighbours import Neighbours, Seat, cpu_quota
from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.records import Failure, Heartbeat, Line
from torchlint.verify.runtime.spans.profile import Place, Work
from torchlint.verify.runtime.step.ledger import Ledger, Stay, Stretch
from torchlint.verify.runtime.storing import add_note

ONE_THREAD = {"OMP_NUM_THREADS": "1"}
RANKS = """
import functools
import torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
replicated = getattr(torch.nn.parallel, "DistributedDataParallel")
"""
SHARES = """
class Stream(data.IterableDataset):
    def __init__(self, start=0):
        self.start = start
    def __iter__(self):
        return ([torch.ones(1) * each] for each in range(self.start, 999, 2))

class Augmented(Rows):
    def __getitem__(self, index):
        return torch.rand(1), index

class Drawing(Rows):
    def __getitem__(self, index):
        return [torch.rand(1)]

class Listed(Rows):
    def __init__(self):
        self.names = random.Random(rank).sample(range(96), 96)
    def __getitem__(self, index):
        return [torch.ones(1) * self.names[index]]

class Repeating(data.Sampler):
    num_replicas = 2
    def __len__(self):
        return 128
    def __iter__(self):
        order = [each for each in random.Random(0).sample(range(256), 256) for _ in range(3)]
        return iter(order[rank::2][:128])

class Lazily(Sampler):
    def __iter__(self):
        for each in list(super().__iter__())[::-1]:
            yield each + 0

def fit(loader, model=replicated(net), part=slice(None)):
    for batch in itertools.islice(loader, 16):
        model(batch[0][part]).sum().backward()

rows = functools.partial(Loader, ROWS, batch_size=8)
"""
WRONG_SHARES = """
torch.manual_seed(rank)
fit(Loader(ROWS, batch_size=8))  # TL212
fit(Loader(Augmented(), batch_size=8))  # TL212
fit(Loader(Stream(), batch_size=8))  # TL212
torch.seed()
fit(Loader(ROWS, batch_size=8, shuffle=True))  # TL212
fit(rows(sampler=Sampler(ROWS, seed=rank)))  # TL214
fit(rows(sampler=Lazily(ROWS, seed=rank)))  # TL214
part = data.random_split(ROWS, [200, 56], torch.Generator().manual_seed(rank))[0]
fit(Loader(part, batch_size=8, sampler=Sampler(part)))  # TL214
listed = Listed()
fit(Loader(listed, batch_size=8, sampler=Sampler(listed)))  # TL214
"""
HARMLESS_SHARES = """
torch.manual_seed(rank)
fit(rows(sampler=Sampler(ROWS)))
fit(Loader(Stream(rank), batch_size=8))
fit(Loader(data.TensorDataset(torch.ones(256, 1)), batch_size=8))  # constant
fit(rows(sampler=data.WeightedRandomSampler([1] * 256, 128)))  # with replacement
fit(Loader(Drawing(), batch_size=8))
fit(rows(sampler=Repeating()))  # repeated augmentation
fit(rows(shuffle=True))  # a seed for each rank
noisy = Listed()  # one order, and values of its own
noisy.names, noisy.noise = list(range(96)), torch.rand(96)
fit(Loader(noisy, batch_size=8, sampler=Sampler(noisy)))
small = data.Subset(ROWS, range(17))
fit(Loader(small, batch_size=2, sampler=Sampler(small)))  # padded
torch.seed()
fit(Loader(Drawing(), batch_size=8, shuffle=True))
fit(Loader(data.TensorDataset(ROWS.tensors[0][rank::2]), batch_size=8, shuffle=True))  # data of its own
with torch.no_grad():  # evaluation on every rank
    for (batch,) in rows():
        net(batch)
"""
PARALLEL = {
    "tensor": """
shard = replicated(torch.nn.Linear(1, 1), process_group=[dist.new_group([each]) for each in range(2)][rank])
for (batch,) in rows():
    part = shard(batch)
    dist.all_reduce(part.detach())
    part.sum().backward()
""",
    "pipeline": """
for (batch,) in rows():
    if rank == 0:
        (hidden := net(batch)).sum().backward(), dist.send(hidden.detach(), 1)
    else:
        dist.recv(hidden := torch.empty(8, 1), 0), (net(hidden) - batch).sum().backward()
""",
    "context": "fit(rows(), part=slice(rank, None, 2))\n",
}


def on_two_ranks(folder, body, *flags):
    program = HEAD + RANKS + body
    launcher = "torchrun", "--standalone", "--nproc-per-node", "2", "a.py"
    write(folder, {"a.py": program})
    done = run(folder, "--verify", *flags, "--output-format", "json", ".", "--", *launcher, env=ONE_THREAD)
    findings = json.loads(done.stdout)
    assert upheld(findings) == marked(program) and done.returncode == 1, done.stderr
    return findings, done.stderr


@pytest.mark.slow
def test_wrong_shares_are_found_and_harmless_ones_are_silent(tmp_path):
    """One job holds them all, since starting ranks takes long."""
    body = SHARES + HARMLESS_SHARES + "".join(PARALLEL.values()) + WRONG_SHARES
    said = [each["message"] for each in on_two_ranks(tmp_path, body, "--select", DATA_RULES)[0]]
    assert said[0].endswith("each is computed twice") and said[3].endswith("each sample comes twice in an epoch")
    first, other = (set(shuffled(seed)[seed::2]) for seed in (0, 1))
    assert f"so {1 - len(first | other) / 256:.0%} of the samples are never seen in an epoch" in said[4]


def shuffled(seed):
    import torch

    return torch.randperm(256, generator=torch.Generator().manual_seed(seed)).tolist()


@pytest.mark.slow
def test_the_rank_that_the_others_wait_for_is_named_with_its_line(tmp_path):
    body = """
model = replicated(net)
for _ in range(50):
    model(torch.ones(1, 1)).sum().backward()
    time.sleep(0.01)
    if rank == 1:
        time.sleep(0.08)  # TL405
"""
    (found,), _ = on_two_ranks(tmp_path, body)
    assert "wait for rank 1" in found["message"] and found["verification"]["is_estimate"]


def ledger(rank, waiting, steps=10, work=Work.PLAIN, **lines):
    record = Ledger(Place(()), written=Stretch([100], 0, 10))
    places = {Place((Line("a.py", int(name[1:])),), work=work): ms for name, ms in lines.items()}
    record.stays = [Stay(None, 100 * waiting), *(Stay(place, 100 * ms, steps) for place, ms in places.items())]
    record.rank, record.ranks = rank, 4
    return record


@pytest.mark.parametrize(
    ("ledgers", "expected"),
    [
        ([ledger(0, 80, r1=20), ledger(1, 20, r1=20, r2=60)], (1, 0.6)),
        ([ledger(0, 80, r1=20), ledger(1, 20, r1=20, r2=60), ledger(2, 60, r1=20, r3=20)], (1, 0.4)),
        ([ledger(0, 80, r1=20), ledger(1, 20, r1=80), ledger(2, 20, r1=80)], (1, 0.6)),
        ([ledger(0, 20, r1=80), ledger(1, 20, r2=80)], None),
        ([ledger(0, 20, r1=80), ledger(1, 22, r1=78)], None),
        ([ledger(0, 100), ledger(1, 20, steps=1, r2=80)], None),
        ([ledger(0, 100), ledger(1, 20, work=Work.FETCH, r2=80)], None),
    ],
    ids=["one", "a lesser one too", "two alike", "other work, as long", "even", "one stall", "its loader"],
)
def test_a_rank_is_slow_by_what_the_others_wait(ledgers, expected):
    lag = lag_of(ledgers)
    assert (lag and (lag.rank, round(lag.share, 2))) == expected


EVERY_CORE, SOCKETS = range(64), [range(16 * (rank // 2), 16 * (rank // 2 + 1)) for rank in range(8)]


@pytest.mark.parametrize(
    ("seats", "variables", "expected", "under_a_quota"),
    [
        ([EVERY_CORE] * 8, {"LOCAL_WORLD_SIZE": "8"}, 8, 2),
        ([EVERY_CORE] * 8, {}, 8, 2),
        (SOCKETS, {"LOCAL_WORLD_SIZE": "8"}, 8, 2),
        ([range(16)] * 4, {}, 4, 4),
        ([EVERY_CORE], {"LOCAL_SIZE": "8"}, 8, 2),
        ([SOCKETS[0]], {"OMPI_COMM_WORLD_LOCAL_SIZE": "8"}, 8, 2),
        ([range(4)], {"MPI_LOCALNRANKS": "8"}, 4, 2),
        ([range(32)], {"SLURM_STEP_TASKS_PER_NODE": "2(x2),4", "SLURM_NODEID": "2", "SLURM_CPUS_ON_NODE": "32"}, 8, 4),
        ([EVERY_CORE], {}, 64, 16),
    ],
    ids=["torchrun", "Lightning", "NUMA binding", "a cpuset", "DeepSpeed", "Open MPI", "MPICH", "srun", "alone"],
)
def test_a_rank_has_its_share_of_the_cores(tmp_path, monkeypatch, seats, variables, expected, under_a_quota):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: seats[0], raising=False)
    for rank, cores in enumerate(seats):
        add_note(tmp_path, "seats", Seat(rank, list(cores)))
    for quota, share in ((float("inf"), expected), (16, under_a_quota)):
        monkeypatch.setattr(neighbours, "cpu_quota", lambda quota=quota: quota)
        assert Neighbours(tmp_path).cores() == pytest.approx(share)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cgroup": "0::/\n", "cpu.max": "250000 100000\n"}, 2.5),
        ({"cgroup": "0::/a/b\n", "a/cpu.max": "400000 100000\n", "a/b/cpu.max": "max 100000\n"}, 4),
        ({"cgroup": "3:cpu,cpuacct:/host\n", "cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cgroup": "3:cpu:/\n", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, float("inf")),
        ({}, float("inf")),
    ],
)
def test_a_containers_quota_is_read(tmp_path, files, expected):
    write(tmp_path, {("proc/self/" if name == "cgroup" else "sys/fs/cgroup/") + name: files[name] for name in files})
    assert cpu_quota(Path(tmp_path)) == expected


LOST = Failure("fails at a.py:9 with RuntimeError: Connection closed by peer")


@pytest.mark.parametrize(
    ("ranks", "failure", "errors", "expected"),
    [
        (2, LOST, "", End.DESERTED),
        (
            2,
            Failure("was killed by SIGABRT"),
            "NCCL error: remote process exited or there was a network error",
            End.DESERTED,
        ),
        (4, LOST, "", End.FAILED),
        (2, Failure("fails at a.py:9 with KeyError"), "Connection closed by peer", End.FAILED),
        (2, Failure("fails at a.py:9 with ConnectionResetError: Connection reset by peer"), "", End.FAILED),
        (2, LOST, "traceback : Signal 9 (SIGKILL) received by PID 7", End.FAILED),
    ],
    ids=[
        "Gloo",
        "NCCL",
        "every rank is here",
        "its own error came first",
        "its own connection",
        "a rank here ran out of memory",
    ],
)
def test_only_the_loss_of_another_machine_is_no_failure(ranks, failure, errors, expected):
    ended = Run(End.FAILED, records=[ledger(each, 1) for each in range(ranks)], failure=failure, errors=errors)
    note_desertion(ended)
    assert ended.end is expected


@pytest.mark.parametrize(("ranks", "expected"), [(2, True), (4, False)])
def test_a_job_that_waits_for_a_stopped_machine_is_ended(monkeypatch, ranks, expected):
    watch, began = stopping.Stopping(Plan([], "", "", {}, {}, 120)), time.time()
    watch.update([ledger(each, 1) for each in range(ranks)])
    assert not watch.is_deserted(Heartbeat(began, True))
    monkeypatch.setattr(time, "time", lambda: began + stopping.DESERTED_SECONDS + 1)
    assert watch.is_deserted(Heartbeat(began, True)) is expected


ON_TWO_MACHINES = """
class Slow(Rows):
    def __getitem__(self, index):
        time.sleep(0.04 * rank)
        return torch.ones(1) * index

class Meeting(Sampler):
    def __iter__(self):
        dist.all_reduce(steps := torch.tensor([self.epoch * (1 - 2 * rank)]))
        assert steps == 0
        return super().__iter__()

model, sampler = replicated(net), Meeting(Slow())
loader = Loader(Slow(), sampler=sampler)  # TL203
for epoch in itertools.count():
    sampler.set_epoch(epoch)
    for batch in loader:
        model(batch).sum().backward()
        time.sleep(0.005)
"""


@pytest.mark.slow
def test_two_machines_stay_in_step_and_each_reports_its_own_ranks(tmp_path):
    """Only the second has a slow loader, and the sampler holds a collective that no trial may add or skip."""
    program = HEAD + RANKS + ON_TWO_MACHINES
    write(tmp_path, {"a.py": program})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    flags = "--verify", "--verify-allow-network", "127.0.0.1", "--output-format", "json", ".", "--"
    launcher = "torchrun", "--nnodes", "2", "--master-addr", "127.0.0.1", "--master-port", port, "--node-rank"
    options = {"cwd": tmp_path, "env": environment({**ONE_THREAD, "GLOO_SOCKET_IFNAME": "lo"}), "text": True}
    options.update(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    agents = [subprocess.Popen(command(*flags, *launcher, each, "a.py"), **options) for each in "01"]
    (first, first_said), (second, second_said) = (each.communicate(timeout=300) for each in agents)
    assert [each.returncode for each in agents] == [0, 1], first_said + second_said
    assert (upheld(json.loads(first)), upheld(json.loads(second))) == ([], marked(program))
    assert "Your step takes" in first_said and "Your step takes" in second_said
    assert "fails" not in first_said + second_said
