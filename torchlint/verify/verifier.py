"""The sequence of a verification: plan, launch, diagnose and merge."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator
from pathlib import Path

from torchlint.engine.checked import Checked
from torchlint.engine.checking import Engine
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.outcome import Job
from torchlint.errors import UsageError
from torchlint.observations import Row, Suspicion
from torchlint.probes import ExpressionProbe, Unmeasurable
from torchlint.verify import keeping, merging, settling
from torchlint.verify.diagnose.diagnosis import Context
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

_NEED_NO_GPU = Kind.WORKERS, Kind.CLONES, Kind.SHARES, Kind.REPEATS, Kind.AGREEMENT, Kind.ORDER, Kind.REPLAY


class Verifier:
    def __init__(self, options: Options, engine: Engine, checked: list[Path], progress: Progress) -> None:
        self._options, self._engine, self._checked = options, engine, checked
        self._progress, self._narrator = progress, Narrator(progress, options)
        self._summaries: list[Summary] = []
        self.was_interrupted = False
        self.job: Job | None = None

    def verify(self, diagnostics: list[Diagnostic], wanted: Container[object]) -> list[Diagnostic]:
        """The findings, with a verdict for those whose identity is `wanted`, and those that only the run makes."""
        options, command = self._options, self._options.command
        check_command(command, options.python)
        flagged = frozenset(Row(each.site.path, each.site.start.row) for each in diagnostics)
        self._context = Context({os.path.realpath(each): each for each in self._checked}, tuple(command), flagged)
        targets = {
            number: Target(number, each, each.probe, self._engine.project_of(each.site.path))
            for number, each in enumerate(diagnostics, 1)
            if each.identity in wanted and each.probe is not None and not isinstance(each.probe, Unmeasurable)
        }
        if targets or command:
            self._machine = inspect_machine(options.python, options.device, command)
            script = script_of(command) or "".join(command[:1])
            self.job = Job(shown_command(command), self._machine.description, script)
            if command and self._machine.gpu:
                targets |= {each.number: each for each in self._suspects(diagnostics)}
            self._measure(list(targets.values()), self.job)
        verified = [
            merging.with_verdict(each, targets.get(number), self._context, self._engine)
            for number, each in enumerate(diagnostics, 1)
        ]
        verified += merging.confirmed(each for each in targets.values() if each.is_suspect)
        for summary in self._summaries:
            verified = merging.with_observed(verified, summary.observed, self._engine)
            if self.job and summary.accounted:
                self.job.account = merging.with_codes(summary.accounted, verified)
            if self.job and summary.is_told:
                self.job.watched = summary.sentence(settling.standing_rows(verified))
        return verified

    def settle(self, checked: list[Checked], findings: list[Diagnostic]) -> list[Checked]:
        """With what the run has shown of each timer and loader."""
        flagged, told = settling.standing_rows(findings), (each for each in self._summaries if each.is_told)
        settled = [each for summary in told for each in summary.settled(flagged)]
        return settling.with_run(checked, settled, findings, self._engine) if self._summaries else checked

    def _suspects(self, known: list[Diagnostic]) -> Iterator[Target]:
        engine, taken = self._engine, {each.site.location for each in known}
        paths = self._checked if Suspicion in engine.observed_kinds(self._checked) else []
        found = (each for path in paths for each in engine.findings_for(Suspicion(Row(path, 1))))
        for number, each in enumerate(found, len(known) + 1):
            if isinstance(each.probe, ExpressionProbe) and each.site.location not in taken:
                yield Target(number, each, each.probe, engine.project_of(each.site.path))

    def _measure(self, targets: list[Target], job: Job) -> None:
        command, machine, self._protection = self._options.command, self._machine, Protection.of_this_machine()
        for target in targets:
            if not machine.problem and not machine.gpu and target.kind not in _NEED_NO_GPU:
                target.reasons.append("no CUDA device")
        targets = [each for each in targets if not each.reasons]
        if not targets and not command:
            return
        if obstacle := self._narrator.obstacle(machine, self._protection):
            for target in targets:
                target.reasons.append(obstacle)
            job.trouble, job.is_unmeasured = obstacle if command else "", bool(command)
            return
        self._planner = planner = Planner(self._options, machine, self._engine, self._checked, targets)
        try:
            if command:
                by_command.reach(targets, job, planner.diagnoses, self._context, self._launch, self._summaries)
            else:
                by_snippet.reach(targets, set(self._checked), self._launch)
        except KeyboardInterrupt:
            self.was_interrupted = True
            has_shown = any(each.is_told for each in self._summaries) or any(each.judged for each in targets)
            job.is_unmeasured |= bool(command) and not has_shown
            job.trouble = job.trouble or (f"`{job.command}` was interrupted" if command else "was interrupted")

    def _launch(self, attempt: Attempt) -> Run:
        if not attempt.targets and not attempt.is_watched:
            return Run()
        plan = self._planner.plan(attempt)
        with self._narrator.running(attempt.title):
            run = supervise(plan, self._machine.python, self._protection, self._narrator)
        if run.end is End.NOT_STARTED and plan.is_users_command:
            raise UsageError(f"{attempt.title} {run.ending}")
        for target in attempt.targets:
            target.conclude(attempt.title, plan, run)
        assert self.job is not None
        self.job.faults += ending.faults(run)
        self._narrator.tell_of(attempt, run)
        for message in keeping.keep(self._options, attempt, plan, run):
            self._progress.say(message)
        if run.end is End.INTERRUPTED and not attempt.is_watched:
            raise KeyboardInterrupt
        return run
