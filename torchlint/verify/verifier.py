"""The sequence of a verification: plan, launch, diagnose and merge."""

from __future__ import annotations

import os
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchlint.engine.checking import Engine
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.outcome import Job
from torchlint.errors import UsageError
from torchlint.probes import Unmeasurable
from torchlint.verify import merging
from torchlint.verify.diagnose.diagnosis import Context, Observed
from torchlint.verify.diagnose.summary import Summary
from torchlint.verify.launch import ending
from torchlint.verify.launch.kernel.protection import Protection
from torchlint.verify.launch.outcome import Run
from torchlint.verify.launch.supervise import supervise
from torchlint.verify.narration import Narrator, Progress
from torchlint.verify.plan import by_command, by_snippet
from torchlint.verify.plan.commands import script_of, shown_command
from torchlint.verify.plan.machine import check_command, inspect_machine
from torchlint.verify.plan.planner import Options, Planner
from torchlint.verify.plan.targets import Attempt, Target
from torchlint.verify.recording import End
from torchlint.verify.runtime.plan import Kind

_NEED_NO_GPU = Kind.WORKERS, Kind.CLONES, Kind.SHARES


class Verifier:
    def __init__(self, options: Options, engine: Engine, checked: list[Path], progress: Progress) -> None:
        self._options, self._engine, self._checked = options, engine, checked
        self._narrator = Narrator(progress, options)
        self._context = Context({os.path.realpath(each): each for each in checked}, tuple(options.command))
        self._observed: list[Observed] = []
        self.was_interrupted = False
        self.job: Job | None = None

    def verify(self, diagnostics: list[Diagnostic], wanted: Container[object]) -> list[Diagnostic]:
        """The findings, with a verdict for those whose identity is `wanted`, and those that only the run makes."""
        check_command(self._options.command, self._options.python)
        targets = {
            number: Target(number, each, each.probe, self._engine.project_of(each.site.path))
            for number, each in enumerate(diagnostics, 1)
            if each.identity in wanted and each.probe is not None and not isinstance(each.probe, Unmeasurable)
        }
        if targets or self._options.command:
            self._measure(list(targets.values()))
        verified = [
            merging.with_verdict(each, targets.get(number), self._context, self._engine)
            for number, each in enumerate(diagnostics, 1)
        ]
        return merging.with_observed(verified, self._observed, self._engine)

    def _update_job(self, **changes: Any) -> None:
        assert self.job is not None
        self.job = self.job._replace(**changes)

    def _measure(self, targets: list[Target]) -> None:
        options, command = self._options, self._options.command
        self._machine = machine = inspect_machine(options.python, options.device, command)
        self._protection = Protection.of_this_machine()
        self.job = Job(shown_command(command), machine.description, script_of(command) or "".join(command[:1]))
        for target in targets:
            if not machine.problem and not machine.gpu and target.kind not in _NEED_NO_GPU:
                target.reasons.append("no CUDA device")
        targets = [each for each in targets if not each.reasons]
        if not targets and not command:
            return
        if obstacle := self._narrator.ask_leave(machine, self._protection):
            for target in targets:
                target.reasons.append(obstacle)
            if command:
                self._update_job(trouble=obstacle, is_unmeasured=True)
            return
        self._planner = Planner(options, machine, self._engine, self._checked, targets)
        title = f"`{self.job.command}`" if command else ""
        try:
            if command:
                self._by_command(Attempt(targets, title, command, Path.cwd(), is_watched=True))
            else:
                by_snippet.reach(targets, set(self._checked), self._launch)
        except KeyboardInterrupt:
            self.was_interrupted = True
            if not self.job.trouble:
                is_unmeasured = bool(command) and not self.job.watched
                self._update_job(trouble=f"{title} was interrupted".strip(), is_unmeasured=is_unmeasured)

    def _by_command(self, attempt: Attempt) -> None:
        # With no rule that a run adds to, static findings are all there is to wait for.
        attempt = replace(attempt, is_watched=bool(self._planner.diagnoses) or not attempt.targets)
        run = self._run(attempt)
        summary = Summary(run, self._planner.diagnoses, self._context)
        self._observed = summary.observed
        try:
            if run.end is End.INTERRUPTED:
                raise KeyboardInterrupt
            if attempt.is_watched:
                by_command.sweep_what_is_left(attempt, run, self._launch)
        finally:
            is_measured = any(each.judged for each in attempt.targets) or summary.has_measurements
            unreached = sum(not run.of_probe(each.number) for each in attempt.targets)
            has_seen = run.imported_torch and (is_measured or run.end in (End.MEASURED, End.FINISHED))
            self._update_job(
                watched=summary.sentence(unreached) if attempt.is_watched and has_seen else "",
                trouble=ending.trouble(attempt.title, run, is_measured=is_measured),
                is_unmeasured=not is_measured,
            )

    def _launch(self, attempt: Attempt) -> Run:
        run = self._run(attempt) if attempt.targets else Run()
        if run.end is End.INTERRUPTED:
            raise KeyboardInterrupt
        return run

    def _run(self, attempt: Attempt) -> Run:
        plan = self._planner.plan(attempt)
        with self._narrator.running(attempt.title):
            run = supervise(plan, self._machine.python, self._protection, self._narrator)
        if run.end is End.NOT_STARTED and plan.is_users_command:
            raise UsageError(f"{attempt.title} {run.ending}")
        for target in attempt.targets:
            target.conclude(attempt.title, plan, run)
        self._update_job(faults=(*(self.job.faults if self.job else ()), *ending.faults(run)))
        self._narrator.tell_of(attempt, run)
        self._narrator.keep(attempt, plan, run)
        return run
