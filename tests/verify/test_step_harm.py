"""Jobs that a trial or a patch could break, or be wrong about, on the simulated GPU."""

import dataclasses
import textwrap

import pytest
import torch
from step_jobs import Report, about
from test_step_trials import SAMPLES

from torchlint.verify.runtime.collect.batches import mapped
from torchlint.verify.runtime.spans.tensors import Moves, Reads
from torchlint.verify.runtime.step.compiled import _reason

STREAM = """
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            for number in range(self.count):
                time.sleep(0.1)
                yield torch.rand(1)
"""
JOBS = {
    "an endless stream": STREAM
    + """
    Stream.count = 10**9
    for _ in DataLoader(Stream()):
        train()
    """,
    "a stream whose length a schedule counts on": STREAM
    + """
    Stream.count, Stream.__len__ = 50, lambda self: 50
    for epoch in range(3):
        for step, _ in enumerate(DataLoader(Stream())):
            assert step < 50
            train()
    """,
    "two epochs of one loader at once": SAMPLES
    + """
    loader = DataLoader(Samples(0.1))
    for _ in zip(loader, loader):
        train()
    """,
    "a model that lists its parameters": """
    net.parameters = lambda: [net.weight]
    while True:
        train()
    """,
    "a trace function of its own": """
    import sys
    rows_seen = []
    def note(frame, event, argument):
        rows_seen.append(event)
    sys.settrace(lambda *_: None)
    sys._getframe().f_trace = note
    for _ in range(60):
        train()
    assert sys._getframe().f_trace is note
    """,
}


@pytest.mark.parametrize("name", JOBS)
def test_the_job_runs_on_and_its_lines_are_timed(tmp_path, name):
    report = Report(tmp_path, JOBS[name])
    assert (report.job["trouble"], report.job["gpu_ms"], "failed" in report.said) == (None, about(60), False)


def test_batches_that_the_job_changes_in_place_are_fed_again_as_they_came(tmp_path):
    body = """
    for batch in DataLoader(Samples(0.5), batch_size=4, num_workers=16):
        assert batch[0, 0] == 1
        batch -= 1
        train()
    """
    report = Report(tmp_path, SAMPLES + body)
    assert (report.found, report.job["trouble"]) == ([("TL215", "sample")], None)


def test_a_loader_that_starts_again_on_every_step_is_not_taken_for_launching(tmp_path):
    body = """
    loader = DataLoader(Samples(0.2))
    while True:
        next(iter(loader))
        train()
    """
    first = Report(tmp_path, SAMPLES + body, "--ignore", "TL205").job["lines"][0]
    assert (first["cause"], first["ms"]) == ("loading", about(140))


def test_the_fix_of_such_a_loader_is_tried_with_its_own_batches(tmp_path):
    body = """
    loader = DataLoader(Samples(0.01), num_workers=2)
    while True:
        next(iter(loader))  # restart
        train()
    """
    assert Report(tmp_path, SAMPLES + body, SIMULATED_START_MS="300").found == [("TL205", "restart")]


def test_a_dataset_that_changes_only_in_later_epochs_keeps_its_workers_restarting(tmp_path):
    body = """
    data = Samples(0.01, 10)
    data.pool, loader = set(), DataLoader(data, num_workers=2)
    for epoch in range(10**6):
        data.pool.add(epoch // 6)
        for batch in loader:
            train()
    """
    assert Report(tmp_path, SAMPLES + body, SIMULATED_START_MS="900").found == []


UPLOADS = """
    class Meta:
        def to(self, device):
            return self

    data = torch.utils.data.TensorDataset(torch.ones(1, 1_000_000).expand(10**6, -1))
    for step, (batch,) in enumerate(DataLoader(data, num_workers=4)):
        {}
        train(batch[:, :4])
"""


@pytest.mark.parametrize(
    ("upload", "advice"),
    [
        ('batch, _ = batch.to("cuda"), Meta().to("cuda")', "`pin_memory=True`"),
        ("batch = (batch + 1).cuda()", "pin the tensor"),
    ],
)
def test_uploads_get_no_fix_that_is_not_what_was_tried(tmp_path, upload, advice):
    finding = Report(tmp_path, UPLOADS.format(upload)).finding("TL403")
    assert (finding["fix"], advice in finding["help"]) == (None, True)


def test_a_job_s_own_late_failure_is_not_put_down_to_a_trial(tmp_path):
    report = Report(tmp_path, UPLOADS.format("batch = batch.cuda(); assert step < 170"))
    assert "AssertionError" in report.job["trouble"] and "run again" not in report.said
    assert [code for code, _ in report.found] == ["TL403"]


def test_a_subclass_finds_the_methods_in_its_tables_while_they_are_patched():
    known = {torch.Tensor.to, torch.Tensor.cpu}

    class Picture(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            return function in known

    with Moves(), Reads():
        picture = torch.ones(1).as_subclass(Picture)
        assert (picture.to("cpu"), picture.cpu(), torch.ones(1).to(torch.int8).item()) == (True, True, 1)
    assert "to" not in vars(torch.Tensor)


def test_a_batch_keeps_its_types_when_it_is_copied():
    class Pair(tuple):
        pass

    pair, held = Pair([torch.ones(1), "name"]), dataclasses.make_dataclass("Held", ["rows"], slots=True, frozen=True)
    pair.source = "disk"
    copy, slotted = mapped([pair, held(torch.ones(1))], lambda each: each * 2)
    assert (type(copy), copy.source, copy[0].item(), copy[1], slotted.rows.item()) == (Pair, "disk", 2, "name", 2)


@pytest.mark.slow
def test_a_compiled_model_can_be_freed(tmp_path):
    body = """
    import weakref
    model = torch.nn.Linear(2, 2)
    model.compile()
    held = weakref.ref(model)
    del model
    gc.collect()
    assert held() is None
    for _ in range(30):
        train()
    """
    assert Report(tmp_path, body).job["trouble"] is None


@pytest.mark.parametrize(
    ("failure", "shown"),
    [
        ("0/3: tensor 'd['sk-1']' size mismatch at index 0", "tensor 'd[...]' size mismatch at index 0"),
        ("0/1: L['token'] == 'sk-1'  # if token == 'sk-1':", "L['token'] == ..."),
    ],
)
def test_dynamo_s_reason_holds_no_text_of_the_job_s(failure, shown):
    assert _reason(failure) == shown


def test_no_line_is_judged_where_several_threads_call_models(tmp_path):
    body = """
    import threading
    other = threading.Thread(target=lambda: [net(rows) for _ in range(5)])
    other.start(), other.join()
    while True:
        train()
    """
    job = Report(tmp_path, body).job
    assert (job["step_ms"], job["gpu_ms"]) == (about(60), None)


@pytest.mark.parametrize(("load", "found"), [(0.1, []), (0.15, ["TL215"])])
def test_handing_batches_over_is_no_costly_sample(tmp_path, load, found):
    body = f"""
    class Rows(torch.utils.data.Dataset):
        __len__ = lambda self: 10**6
        __getitem__ = lambda self, index: time.sleep({load}) or index

    def handed_over(workers, original=sys.modules["simulated_workers"].Workers.__next__):
        time.sleep(0.002)
        return original(workers)

    sys.modules["simulated_workers"].Workers.__next__ = handed_over
    for batch in DataLoader(Rows(), num_workers=16):
        train().item()
    """
    report = Report(tmp_path, "import sys" + textwrap.dedent(body), "--ignore", "TL4,TL3", SIMULATED_GPU_MS="2")
    assert [code for code, _ in report.found] == found
