"""What a run finds in the data of one process and its workers, and the repetition that it leaves alone."""

import subprocess
import sys

import pytest
from data_jobs import HEAD, checked
from support import environment, run, write

STREAM = """
class Stream(data.IterableDataset):
    def __init__(self, samples):
        self.samples = samples

    def __iter__(self):
        return iter(self.samples())

LABELS = np.random.RandomState(0).randint(10, size=200).tolist()

def two(samples):
    return Loader(Stream(samples), batch_size=16, num_workers=2)
"""


def messages(findings):
    return [each["message"] for each in findings]


def test_workers_that_deliver_one_stream_are_found(tmp_path):
    body = """
train(Loader(Stream(lambda: range(10**6)), batch_size=16, num_workers=3))  # TL208
train(Loader(Stream(lambda: random.sample(range(64), 64)), batch_size=16, num_workers=2))  # TL208
train(Loader(Stream(lambda: ((torch.rand(3), each) for each in LABELS)), batch_size=16, num_workers=2))  # TL208
train(Loader(Stream(lambda: ({"text": str(each)} for each in range(99))), None, num_workers=2), 40)  # TL208
train(Loader(Stream(lambda: random.sample(range(4000), 4000)), batch_size=256, num_workers=2))  # TL208
"""
    said = messages(checked(tmp_path, STREAM + body)[0])
    assert said[0].endswith("each batch arrives 3 times") and said[1].endswith("each sample arrives twice")


def test_streams_that_repeat_harmlessly_are_silent(tmp_path):
    body = """
train(two(lambda: itertools.repeat(torch.ones(3))))  # constant
train(two(lambda: itertools.cycle(range(4))))
train(two(lambda: (random.randrange(40) for _ in range(200))))  # with replacement
train(Loader(Stream(lambda: range(worker(), 200, 2)), batch_size=16, num_workers=2))
train(two(lambda: ((torch.rand(3), at, at % 10, f"row {at}") for at in range(200))))  # only counters agree
train(two(lambda: ((torch.rand(3), each) for each in sorted(LABELS * 2)[worker() :: 2])))
own = random.Random(0)
train(two(lambda: own.sample(range(200), 200)[worker() :: 2]))  # one shuffle, and then a share of it
"""
    assert "1 loader is fine; the workers of" in checked(tmp_path, STREAM + body)[1]


def test_generators_that_workers_have_in_one_state_are_found(tmp_path):
    body = """
        AT_THE_TOP = np.random.default_rng(1)  # TL211

        class Own(Rows):
            def __init__(self):
                self.python = random.Random(1)  # TL211
                self.torch = torch.Generator()  # TL211
                self.unused, self.later = np.random.RandomState(1), None

            def __getitem__(self, index):
                if self.later is None:
                    self.later = np.random.RandomState(1)  # TL211
                draws = [self.python.random() for _ in range(index)], AT_THE_TOP.normal(size=index), self.later.rand()
                return torch.rand(index + 1, generator=self.torch)[0]

        class Global(Rows):
            def __getitem__(self, index):
                return np.random.normal(size=index + 1)[0]

        def seed(number):
            random.seed(number)
            np.random.seed(42)  # TL211

        train(Loader(Own(), batch_size=4, num_workers=2))
        train(Loader(Global(), batch_size=4, num_workers=2, worker_init_fn=seed))
    """
    said = messages(checked(tmp_path, body)[0])
    assert all(each.endswith("each random draw comes twice") for each in said) and "`numpy`" in said[-1]


def test_generators_that_are_seeded_apart_are_silent(tmp_path):
    body = """
        class Drawing(Rows):
            def __init__(self, before=lambda self, index: None):
                self.own, self.before = np.random.RandomState(1), before

            def __getitem__(self, index):
                self.before(self, index)
                return self.own.rand() + random.random() + np.random.rand() + torch.rand(1)

        def apart(number):
            data.get_worker_info().dataset.own.seed(number)

        def for_each_sample(self, index):
            self.own.seed(index), random.seed(index), torch.manual_seed(index)

        def for_all(number):
            random.seed(0), torch.manual_seed(0)

        train(Loader(Drawing(), batch_size=4, num_workers=2, worker_init_fn=apart))
        train(Loader(Drawing(for_each_sample), batch_size=4, num_workers=2, worker_init_fn=for_all))
        train(Loader(Drawing(lambda self, index: self.own.seed(1)), batch_size=4, num_workers=2))
        train(Loader(Drawing(), batch_size=4, num_workers=1))
    """
    checked(tmp_path, body)


FILES = """
import h5py, lmdb, socket, tarfile, zipfile
open("rows.bin", "wb").write(bytes(1 << 20))
with h5py.File("rows.h5", "w") as file:
    file["rows"] = np.zeros(96)
with zipfile.ZipFile("rows.zip", "w") as file:
    file.writestr("rows", bytes(1 << 16))
lmdb.open("rows.db").close()

class Reading(Rows):
    def __getitem__(self, index):
        try:
            self.read(index)
        except (zipfile.BadZipFile, EOFError):
            pass
        return index

def two(dataset, **options):
    train(Loader(dataset, batch_size=4, num_workers=2, **options))

opened = getattr(__builtins__, "open")
"""


def test_handles_that_workers_share_are_found(tmp_path):
    kinds = {
        "opened('rows.bin', 'rb')": "self.handle.seek(index * 9000), self.handle.read(9)",
        "vars(zipfile)['ZipFile']('rows.zip')": "self.handle.read('rows')",
        "vars(h5py)['File']('rows.h5')": "self.handle['rows'][index]",
        "vars(lmdb)['open']('rows.db', readonly=True, lock=False)": "self.handle.begin().get(b'a')",
        "socket.socketpair()": "self.handle[0].send(b'a')",
    }
    one = "class A{0}(Reading):\n    def __init__(self):\n        self.handle = {1}  # TL209\n"
    one += "    def read(self, index):\n        {2}\ntwo(A{0}())\n"
    checked(tmp_path, FILES + "".join(one.format(at, *each) for at, each in enumerate(kinds.items())))


def test_handles_that_are_used_safely_are_silent(tmp_path):
    body = """
class Positional(Reading):
    def __init__(self):
        self.file, self.log, self.unused = opened("rows.bin", "rb"), opened("log", "w"), vars(h5py)["File"]("rows.h5")
    def read(self, index):
        os.pread(self.file.fileno(), 9, index), print(index, file=self.log, flush=True)

class Seeking(Reading):
    def __init__(self):
        self.file = opened("rows.bin", "rb")
    def read(self, index):
        self.file.seek(index * 9000), self.file.read(9)

class Locked(Seeking):
    def __init__(self):
        self.file, self.lock = opened("rows.bin", "rb", 0), multiprocessing.Lock()
    def read(self, index):
        with self.lock:
            super().read(index)

def open_again(number):
    dataset = data.get_worker_info().dataset
    dataset.file.close()
    dataset.file = opened("rows.bin", "rb")

class Renewing(Reading):
    def __init__(self):
        self.file, self.log, self.process = vars(h5py)["File"]("rows.h5"), opened("log", "a+"), os.getpid()
        with vars(tarfile)["open"]("rows.tar", "w") as archive:
            archive.add("rows.h5")
        self.member = vars(tarfile)["open"]("rows.tar").extractfile("rows.h5")
    def read(self, index):
        if self.process != os.getpid():
            self.file, self.process = vars(h5py)["File"](self.file.filename), os.getpid()
        print(self.file["rows"][index], file=self.log, flush=True)

two(Renewing())
two(Positional())
two(Locked())
two(Seeking(), worker_init_fn=open_again)
"""
    checked(tmp_path, FILES + body)


ORDERS = """
def epochs(before=lambda sampler, epoch: None, after=lambda sampler, epoch: None, use=train, **options):
    sampler = Sampler(ROWS, 2, 0, **options)
    return go(Loader(ROWS, batch_size=16, sampler=sampler), before, after, use)

def go(loader, before=lambda sampler, epoch: None, after=lambda sampler, epoch: None, use=train):
    for epoch in range(4):
        before(loader.sampler, epoch), use(loader), after(loader.sampler, epoch)
"""


def test_an_order_that_repeats_is_found(tmp_path):
    body = """
class Own(data.Sampler):
    def set_epoch(self, epoch): ...
    def __iter__(self):
        yield from random.Random(0).sample(range(256), 128)

stuck = Sampler(ROWS, 2, 0)  # TL206
go(Loader(ROWS, batch_sampler=data.BatchSampler(stuck, 16, False), num_workers=1))
constant = Sampler(ROWS, 2, 0)  # TL206
go(Loader(ROWS, batch_size=16, sampler=constant), lambda sampler, epoch: sampler.set_epoch(0))
go(Loader(ROWS, batch_size=16, sampler=Own()))  # TL206

class Batches:
    def __init__(self):
        self.base = Sampler(ROWS, 2, 0)  # TL206
    def __iter__(self):
        return iter(data.BatchSampler(self.base, 16, False))

go(Loader(ROWS, batch_sampler=Batches()))
"""
    said = messages(checked(tmp_path, ORDERS + body)[0])
    assert [each.startswith("nothing calls") for each in said] == [True, False, True, True]


def test_an_order_that_may_repeat_is_silent(tmp_path):
    body = """
def evaluate(loader):
    for (batch,) in loader:
        net(batch)
    train(range(3))

def told(sampler, epoch):
    sampler.set_epoch(epoch)

def after_a_look(loader):
    if loader.sampler.epoch == 0:
        next(iter(loader)), list(loader), train(loader, 3)
    train(loader)

epochs(told)
epochs(after=told)
epochs(told, use=after_a_look)
epochs(use=evaluate)
epochs(shuffle=False)
for rate in range(3):  # a sweep
    sampler = Sampler(ROWS, 2, 0)
    sampler.set_epoch(0)
    train(Loader(ROWS, batch_size=16, sampler=sampler))
net.eval()
epochs()  # such as an attack on the model
"""
    checked(tmp_path, ORDERS + body)


def test_epochs_that_are_too_long_are_said_to_be_unchecked(tmp_path):
    body = """
        for (batch,) in Loader(ROWS, sampler=Sampler(ROWS, 2, 0)):
            net(batch).sum().backward()
            time.sleep(0.5)
    """
    said = checked(tmp_path, body, "--extend-select", "TL210")[1]
    assert "are too long to wait for, so their order wasn't checked" in said and "fine" not in said


def test_an_epoch_that_ends_soon_is_waited_for(tmp_path):
    body = """
        loader = Loader(ROWS, sampler=Sampler(ROWS, 2, 0))  # TL206
        while True:
            for (batch,) in loader:
                net(batch).sum().backward()
                time.sleep(0.18)
    """
    checked(tmp_path, body)


LASTING = """
class Changing(Rows):
    epoch = 0

    def __init__(self):
        self.order, self.options, self.cache, self.calls, self.note = list(range(96)), {"size": 1}, {}, 0, ""
        self.value, self.tensor = multiprocessing.Value("i", 0), torch.zeros(1).share_memory_()

        self.is_loaded, self.options["rate"] = [False] * 96, 1

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __getitem__(self, index):
        time.sleep(0.2 * (self.calls == 0))
        self.calls += 1
        self.is_loaded[index] = True
        self.cache[index] = self.order[index] + self.options["size"] + self.value.value + self.tensor
        return self.cache[index] + self.epoch

rows, sampler = Changing(), Sampler(range(96), 1, 0)
loader = Loader(data.Subset(rows, range(96)), batch_size=16, num_workers=2, persistent_workers=True)
for epoch in range(3):
    train(loader)
    time.sleep(1)
    sampler.set_epoch(epoch)
"""


def test_changes_that_persistent_workers_miss_are_found_where_they_are_made(tmp_path):
    changes = ["rows.set_epoch(epoch + 1)", "random.shuffle(rows.order)", "loader.dataset.dataset.options['size'] += 1"]
    findings, _ = checked(tmp_path, LASTING + "".join(f"    {each}  # TL213\n" for each in changes))
    assert "`epoch`" in findings[0]["message"]


@pytest.mark.parametrize(
    "change",
    [
        "rows.value.value, rows.note = epoch + 1, str(epoch); rows.tensor += 1; rows[epoch]",
        "rows.options['rate'] /= 2",
        "rows.set_epoch(epoch + 1); loader._iterator = None",
    ],
    ids=["shared, unread or the dataset's own", "an unread key", "new workers"],
)
def test_changes_that_workers_see_or_do_not_need_are_silent(tmp_path, change):
    checked(tmp_path, f"{LASTING}    {change}\n")


SAME_BATCHES = """
import hashlib, sys

class Noisy(Rows):
    def __init__(self):
        self.own, self.file = np.random.default_rng(1), open(__file__, "rb")

    def __getitem__(self, index):
        return torch.rand(2000) + index + random.random() + np.random.rand() + self.own.random()

    def __getstate__(self):
        return {"own": self.own}

class Stream(data.IterableDataset):
    def __iter__(self):
        return (torch.rand(3) + random.random() for _ in range(48))

if __name__ == "__main__":
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    sampler, digest = Sampler(Noisy(), 2, 0), hashlib.sha256()
    loaders = [
        Loader(Noisy(), batch_size=8, shuffle=True),
        Loader(Noisy(), batch_size=8, sampler=sampler, num_workers=2, persistent_workers=True),
        Loader(Noisy(), batch_size=8, shuffle=True, num_workers=2, multiprocessing_context=sys.argv[2]),
        Loader(Stream(), batch_size=8, num_workers=2),
    ]
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for batch in itertools.chain(*loaders[: 4 if epoch == 0 else 2]):
            net(batch[:, :1]).sum().backward()
            digest.update(batch.numpy().tobytes())
    digest.update(repr([random.random(), np.random.rand(), torch.rand(1).item()]).encode())
    open(sys.argv[1], "w").write(digest.hexdigest())
"""


@pytest.mark.slow
def test_a_watched_job_gets_the_same_batches_and_random_numbers(tmp_path):
    """Its third loader's workers aren't forked, and are watched all the same."""
    write(tmp_path, {"a.py": HEAD + SAME_BATCHES, "out/watched": ""})
    subprocess.run([sys.executable, "a.py", "out/plain", "forkserver"], cwd=tmp_path, env=environment(), check=True)
    flags = "--verify", "--verify-allow-write", "out", "--ignore", "TL203,TL210", "--output-format", "concise"
    done = run(tmp_path, *flags, ".", "--", "python", "a.py", "out/watched", "forkserver")
    assert "TL211" in done.stdout, done.stdout + done.stderr
    assert (tmp_path / "out/watched").read_text() == (tmp_path / "out/plain").read_text()
