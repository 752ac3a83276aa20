"""Running a plan in a fork of a process that has imported torch, wholly on the simulated clock.

It takes a fraction of a second, where a real job takes ten. There is no sandbox, and the command must be Python's.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from simulated_clock import Clock

from torchlint.verify.launch.kernel.keeper import Exit
from torchlint.verify.launch.outcome import describe_end, read_run
from torchlint.verify.launch.stopping import Stopping, TimeLimit
from torchlint.verify.recording import End
from torchlint.verify.runtime import storing
from torchlint.verify.runtime.boot import bootstrap
from torchlint.verify.runtime.job import Job
from torchlint.verify.runtime.records import Heartbeat, load_records
from torchlint.verify.runtime.step.sampler import Sampler

_POLL_SECONDS, _LONGEST_SECONDS = 0.25, 120
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["torch", "numpy", "torchlint.verify.runtime.boot.bootstrap", "torchlint.verify.launch.outcome"]
)


def supervise(plan, python, protection, audience):
    with tempfile.TemporaryDirectory() as folder:
        process = CONTEXT.Process(target=_run, args=(plan, folder, dict(os.environ)))
        process.start()
        process.join(_LONGEST_SECONDS)
        process.kill()
        assert process.exitcode is not None, "the job doesn't end, and neither reads the clock nor calls torch"
        for records in storing.read_notes(folder, "progress"):
            audience.on_records(records)
        storing.save(folder, Exit(process.exitcode))
        end, ending = [(End.FAILED if process.exitcode else End.FINISHED, ""), *storing.read_notes(folder, "end")][-1]
        run = read_run(folder, plan, end)
        run.ending, run.errors = ending, Path(folder, "errors").read_text()
        describe_end(run, folder)
        return run


def _run(plan, folder, variables):
    import simulated_cuda
    import simulated_workers
    import torch

    os.environ.clear()
    os.environ.update(variables, **{storing.FOLDER_VARIABLE: folder})
    os.chdir(plan.working_folder)
    os.dup2(os.open(os.devnull, os.O_RDWR), 0), os.dup2(0, 1)
    os.dup2(os.open(Path(folder, "errors"), os.O_WRONLY | os.O_CREAT), 2)
    sys.stdin, sys.dont_write_bytecode = open(0), True  # noqa: SIM115
    sys.path[:0] = filter(None, (variables.get("SIMULATED_PATH"), plan.environment.get("PYTHONPATH")))
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)
    clock = Clock()
    clock.install(is_alone=True)
    if plan.gpu:
        simulated_cuda.install(clock)
    if not variables.get("REAL_WORKERS"):
        simulated_workers.install(clock)
    clock.on_read = supervisor = _Supervisor(plan, folder, clock)
    Sampler.start_thread = lambda sampler: setattr(supervisor, "sampler", sampler)
    bootstrap.instrument(Job(folder, plan))
    sys.argv = ["", *(word for word in plan.command[1:] if word != "{script}")]
    sys.modules["__main__"].__file__ = __file__
    try:
        bootstrap.run_isolated() if plan.alone else bootstrap.run_script()
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(1)


class _Supervisor:
    """Looks at the records whenever the job reads the clock or calls torch, and takes none of its time."""

    def __init__(self, plan, folder, clock):
        self._folder, self._clock, self._process = folder, clock, os.getpid()
        self._stopping, self._limit = Stopping(plan), TimeLimit(plan, folder)
        self._next = self._next_look = 0.0
        self.sampler, self._is_busy = None, False

    def __call__(self):
        began, trace = self._clock.now(), sys.gettrace()
        is_looking = self.sampler and began >= self._next_look
        if (began < self._next and not is_looking) or self._is_busy or os.getpid() != self._process:
            return
        sys.settrace(None)
        self._is_busy = True
        if is_looking:  # in place of its thread, which would wait on the real clock
            self._next_look = began + self.sampler.look() / 1000
        if began >= self._next:
            self._next = began + _POLL_SECONDS
            self._poll()
        self._is_busy = False
        self._clock.rewind_to(began)
        sys.settrace(trace)

    def _poll(self):
        folder = self._folder
        if self._stopping.update(load_records(folder)):
            storing.add_note(folder, "progress", self._stopping.records)
        if self._stopping.is_due(storing.load(folder, Heartbeat)):
            self._end(End.MEASURED, "")
        if self._limit.is_over(self._stopping.records):
            self._end(End.TIMED_OUT, self._limit.ending())

    def _end(self, end, ending):
        storing.add_note(self._folder, "end", (end, ending))
        os._exit(0)
