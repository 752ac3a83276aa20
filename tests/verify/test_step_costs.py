"""Finding the step, and what its lines cost, on the simulated GPU."""

import pytest
from step_jobs import Report, about


def test_host_work_behind_a_busy_gpu_and_a_harmless_read_are_no_findings(tmp_path):
    body = """
    while True:
        loss = train()
        time.sleep(0.03)
        loss.item()
    """
    report = Report(tmp_path, body)
    assert (report.found, report.job["corrected_step_ms"]) == ([], None)
    assert (report.job["step_ms"], report.job["gpu_ms"]) == (about(60), about(60))


def test_host_work_is_found_at_its_innermost_line_without_a_loader(tmp_path):
    body = """
    def prepare():
        time.sleep(0.02)  # decode
        return torch.ones(4)

    while True:
        batch = torch.stack([prepare() for _ in range(8)])  # caller
        net(batch.cuda())
    """
    report = Report(tmp_path, body)
    assert report.found == [("TL401", "decode")] and report.named("TL401") >= set(report.marked("caller"))
    assert "`DataLoader`" in report.finding("TL401")["help"] and not report.job["is_measured"]
    assert (report.job["step_ms"], report.job["corrected_step_ms"]) == (about(160), about(20))
    assert report.job["lines"][0]["row"] in report.marked("decode")


def test_reads_that_expose_host_work_are_one_finding(tmp_path):
    body = """
    while True:
        time.sleep(0.03)
        loss = train()
        first = loss.item()  # read
        second = float(loss)  # read
    """
    report = Report(tmp_path, body)
    assert report.found == [("TL402", "read")] and report.named("TL402") == set(report.marked("read"))
    assert (report.job["step_ms"], report.job["corrected_step_ms"]) == (about(90), about(60))


def test_a_wait_that_a_timer_needs_is_spared(tmp_path):
    body = """
    while True:
        time.sleep(0.01)
        began = time.perf_counter()
        net(rows)
        torch.cuda.synchronize()
        print(time.perf_counter() - began)
    """
    assert "TL402" not in dict(Report(tmp_path, body).found)


def test_a_loop_over_samples_is_found_and_one_over_layers_is_not(tmp_path):
    body = """
    layers = [torch.nn.LayerNorm(4).cuda() for _ in range(40)]
    for _ in range(160):
        out = net(rows)
        for layer in layers:
            out = layer(out)
        for row in range(200):  # loop
            out[row % 32] += 1  # sample
    """
    # With free launches the step is only this machine's own work, and the verdict goes with its speed.
    report = Report(tmp_path, body, SIMULATED_GPU_MS="1", SIMULATED_LAUNCH_MS="0.3")
    assert report.found == [("TL404", "sample")] and report.named("TL404") >= set(report.marked("loop"))


def test_rarer_work_is_shared_out_and_an_evaluation_is_not_the_step(tmp_path):
    body = """
    class Slow(torch.nn.LayerNorm):
        def forward(self, batch):
            time.sleep(0.005)
            return batch

    judge = Slow(4).cuda()
    for step in range(1, 10**6):
        train()
        if step % 30 == 0:
            for sample in DataLoader(torch.rand(120, 4)):
                judge(sample.cuda())  # evaluation
            time.sleep(0.9)  # save
    """
    report = Report(tmp_path, body)
    assert report.found == [("TL401", "save"), ("TL404", "evaluation")]
    assert (report.job["step_ms"], report.job["corrected_step_ms"]) == (about(60 + 20 + 30), about(60))
    assert "in every 30 steps" in report.finding("TL401")["message"]


def test_an_evaluation_that_keeps_the_gpu_busy_is_no_finding(tmp_path):
    body = """
    for step in range(1, 10**6):
        train()
        if step % 30 == 0:
            for _ in range(60):
                net(rows[:1])
    """
    report = Report(tmp_path, body)
    assert (report.found, report.job["step_ms"], report.job["gpu_ms"]) == ([], about(100), about(100))


@pytest.mark.parametrize(
    ("body", "ms"),
    [
        ("for _ in range(40):\n    net(rows)\nwhile True:\n    train()", 60),
        ("while True:\n    out = rows\n    for _ in range(3):\n        out = net(out)\n    out.sum().backward()", 100),
        (
            "encoder = torch.nn.Linear(4, 4).cuda()\nwhile True:\n    encoder(rows)\n    [net(rows) for _ in range(9)]",
            22,
        ),
        ("for step in range(10**6):\n    net(rows)\n    if step % 4 == 0:\n        net(rows).sum().backward()", 35),
        (
            "class F(torch.nn.Linear):\n    def forward(self):\n        while True:\n            train()\nF(1, 1)()",
            60,
        ),
    ],
    ids=["evaluates first", "unrolled", "token by token", "trains on some rounds", "a loop in a module"],
)
def test_the_step_is_the_innermost_loop_that_trains(tmp_path, body, ms):
    assert Report(tmp_path, body).job["step_ms"] == about(ms)


def test_a_suppressed_part_stays_in_the_corrected_step(tmp_path):
    body = """
    while True:
        time.sleep(0.1)  # torchlint: ignore[TL401]
        net(rows)
        time.sleep(0.1)  # slow
        rows + 1
    """
    report = Report(tmp_path, body)
    assert (report.found, report.job["corrected_step_ms"]) == ([("TL401", "slow")], about(100))


@pytest.mark.parametrize("ms", [6, 300])
def test_a_healthy_job_is_done_within_20_seconds(tmp_path, ms):
    body = """
    began = time.monotonic()
    for step, _ in enumerate(DataLoader(range(10**6), num_workers=2)):
        train()
        assert time.monotonic() - began < 20
    """
    job = Report(tmp_path, body, SIMULATED_GPU_MS=str(ms)).job
    assert (job["trouble"], job["gpu_ms"]) == (None, about(3 * ms))


def test_a_pause_that_falls_on_a_traced_step_is_waited_for_again(tmp_path):
    body = """
    import sys
    due = None
    for step in range(10**6):
        train()
        if step == due or (due is None and sys.gettrace()):
            due = step + 100
            time.sleep(9)  # save
    """
    report = Report(tmp_path, body)
    assert (report.found, report.job["step_ms"]) == ([("TL401", "save")], about(150))


def test_a_rollout_s_host_work_is_told_from_its_tiny_kernels(tmp_path):
    body = """
    for _ in range(10**6):
        for _ in range(20):
            time.sleep(0.02)  # environment
            rows + 1
        for _ in range(400):  # loop
            rows + 1  # kernel
        for _ in range(8):
            train()
    """
    report = Report(tmp_path, body, SIMULATED_LAUNCH_MS="0.5")
    assert report.found == [("TL401", "environment"), ("TL404", "kernel")]
    assert report.named("TL404") >= set(report.marked("loop"))
