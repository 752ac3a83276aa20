"""From an attempt to the plan of its run."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from torchlint.analysis.files import File
from torchlint.analysis.timing.observed import counted_loops, watchable
from torchlint.engine.checking import Engine
from torchlint.source.file import is_notebook
from torchlint.source.stack import on_large_stack
from torchlint.verify.diagnose.diagnosis import diagnoses
from torchlint.verify.plan import instrument
from torchlint.verify.plan.instrument import Wrap
from torchlint.verify.plan.machine import Machine
from torchlint.verify.plan.targets import Attempt, Target
from torchlint.verify.runtime.benchmarks.events import EventTimers
from torchlint.verify.runtime.collect.loops import Loops
from torchlint.verify.runtime.collect.timers import Timers
from torchlint.verify.runtime.plan import HOOKS_NAME, Clock, Kind, Plan

TIMEOUT, START_UP_TIMEOUT = 120.0, 600.0


@dataclass(frozen=True)
class Options:
    command: list[str] = field(default_factory=list)
    python: str | None = None
    device: str | None = None
    timeout: float | None = None
    """For each whole run. Without it, a command's limit starts at its first step."""
    snippets: Path | None = None
    writable: tuple[Path, ...] = ()
    network: tuple[str, ...] = ()
    accepts_gaps: bool = False
    """In what the kernel holds back."""
    is_verbose: bool = False


class Planner:
    def __init__(
        self, options: Options, machine: Machine, engine: Engine, checked: list[Path], targets: list[Target]
    ) -> None:
        self._options, self._machine, self._engine, self._checked = options, machine, engine, checked
        in_each_folder = {each.parent: each for each in checked}.values() if options.command else ()
        roots = [each.project.root for each in targets] + [engine.project_of(each).root for each in in_each_folder]
        self._roots = list(dict.fromkeys(map(os.path.realpath, roots or [Path.cwd()])))
        wanted = engine.observed_kinds(checked)
        self.diagnoses = [each for each in diagnoses() if any(issubclass(kind, each.kind) for kind in wanted)]

    def plan(self, attempt: Attempt) -> Plan:
        options, targets = self._options, attempt.targets
        hooks = self._hooks() if attempt.is_watched else []
        clocks: list[Clock] = []
        wraps = on_large_stack(lambda: list(self._clock_wraps(clocks))) if Timers.name() in hooks else []
        wraps += on_large_stack(lambda: list(self._loop_wraps())) if EventTimers.name() in hooks else []
        probes = instrument.compatible({each.number: each.probe for each in targets})
        sources = instrument.instrumented(probes, self._text_of, attempt.cuts, wraps)
        root = os.path.realpath(targets[0].project.root) if targets else self._roots[0]
        return Plan(
            attempt.command,
            os.path.realpath(attempt.folder),
            root,
            {os.path.realpath(path): text for path, text in sources.items()},
            {number: Kind(probe.kind) for number, probe in probes.items()},
            options.timeout or TIMEOUT,
            attempt.alone,
            is_users_command=bool(options.command),
            wants_series=attempt.wants_series,
            environment={**self._machine.environment, **({} if options.command else {"PYTHONPATH": root})},
            other_projects=self._roots,
            writable=[os.path.realpath(each) for each in options.writable],
            network=list(options.network),
            start_up_timeout=START_UP_TIMEOUT if options.command and not options.timeout else None,
            gpu=self._machine.gpu,
            hooks=hooks,
            clocks=clocks,
            suspects=[each.number for each in targets if each.is_suspect],
            untried=attempt.untried,
        )

    def _text_of(self, path: Path) -> str:
        file = self._engine.project_of(path).file(path)
        assert file is not None, "its findings or clocks were found in it"
        return file.source.text

    def _hooks(self) -> list[str]:
        """The loops are always watched, since their steps tell when the job may be stopped."""
        usable = (each for each in self.diagnoses if self._machine.gpu or not each.needs_gpu)
        return list(dict.fromkeys([Loops.name(), *(hook.name() for each in usable for hook in each.hooks)]))

    def _files(self) -> Iterator[File]:
        files = (self._engine.project_of(path).file(path) for path in self._checked if not is_notebook(path))
        return filter(None, files)

    def _loop_wraps(self) -> Iterator[Wrap]:
        loops = (each for file in self._files() for each in counted_loops(file))
        return (Wrap(each.location, f"{HOOKS_NAME}.rounds(", ")") for each in loops)

    def _clock_wraps(self, clocks: list[Clock]) -> Iterator[Wrap]:
        """Around the checked files' subtractions, and their clock reads, which are added to `clocks`."""
        for found in map(watchable, self._files()):
            yield from (Wrap(each.location, f"{HOOKS_NAME}.later(", ")") for each in found.minuends)
            for sites, closing in ((found.clocks, ")"), (found.helpers, ", True)")):
                for each in sites:
                    yield Wrap(each.location, f"{HOOKS_NAME}.clock({len(clocks)}, ", closing)
                    clocks.append(Clock(os.path.realpath(each.location.path), *each.span))
