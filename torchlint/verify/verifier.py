"""Giving each finding a verdict: by the user's command, by its script, or by its function alone."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlint.analysis.project import File, Project
from torchlint.diagnostic import Diagnostic
from torchlint.probes import DriftProbe, IntervalProbe, Measurable, Unmeasurable, WorkerSweep
from torchlint.report.progress import Progress
from torchlint.report.text import shown_path, shown_position
from torchlint.source.edits import Edit
from torchlint.stack import on_large_stack
from torchlint.verify import instrument
from torchlint.verify.alone import AlonePlan, import_name, needs_package, undefined_names
from torchlint.verify.given import CannotReachError
from torchlint.verify.machine import Machine, inspect_machine
from torchlint.verify.routes import routes_to, scope_at
from torchlint.verify.runtime.plan import Plan, Record
from torchlint.verify.runtime.supervise import Run, supervise
from torchlint.verify.runtime.verdicts import NOT_VERIFIED, Verification, judge
from torchlint.verify.snippets import save_snippet

_MOST_SPARED = 5
_FEW_SAMPLES = 5


@dataclass(frozen=True)
class Options:
    command: list[str] = field(default_factory=list)
    python: str | None = None
    device: str | None = None
    timeout: float = 120.0
    snippets: Path | None = None


@dataclass(eq=False)
class Target:
    number: int
    diagnostic: Diagnostic
    probe: Measurable
    project: Project
    result: Verification | None = None
    setbacks: list[str] = field(default_factory=list)
    """Why each attempt so far gave nothing."""
    was_reached: bool = False
    next_step: str = ""


class Verifier:
    def __init__(self, options: Options, project_of: Callable[[Path], Project], progress: Progress) -> None:
        self.options = options
        self.was_interrupted = False
        self._project_of = project_of
        self._progress = progress

    def verify(self, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
        targets = {
            number: Target(number, each, each.probe, self._project_of(each.site.path))
            for number, each in enumerate(diagnostics, 1)
            if each.probe is not None and not isinstance(each.probe, Unmeasurable)
        }
        if targets:
            self._measure(list(targets.values()))
        return [
            replace(each, verification=self._outcome(each, targets.get(n))) for n, each in enumerate(diagnostics, 1)
        ]

    def _outcome(self, diagnostic: Diagnostic, target: Target | None) -> Verification:
        if target is None:
            return Verification(
                NOT_VERIFIED, getattr(diagnostic.probe, "reason", "this finding has nothing to measure")
            )
        if target.result is not None:
            return target.result
        reasons = target.setbacks or ["interrupted before it was measured"]
        return Verification(NOT_VERIFIED, "\n".join(filter(None, [*dict.fromkeys(reasons), target.next_step])))

    def _measure(self, targets: list[Target]) -> None:
        options = self.options
        self.machine: Machine = inspect_machine(options.python, options.device, options.command)
        if self.machine.problem:
            self._progress.say(f"can't verify: {self.machine.problem}")
        for target in targets:
            if self.machine.problem:
                target.setbacks.append(self.machine.problem.partition(" in ")[0])
            elif not self.machine.has_gpu and not isinstance(target.probe, WorkerSweep):
                target.setbacks.append("no CUDA device")
        targets = [each for each in targets if not each.setbacks]
        if not targets:
            return
        self._progress.say(
            "verifying runs your code. Files written through Python or PyTorch go to a scratch folder, "
            "but this is no sandbox: other native writers and the network are not intercepted"
        )
        try:
            if options.command:
                self._by_command(targets)
            else:
                self._by_snippet(targets)
        except KeyboardInterrupt:
            self.was_interrupted = True

    def _by_command(self, targets: list[Target]) -> None:
        command = self.options.command
        self._attempt(targets, f"`{shlex.join(command)}`", command, Path.cwd())

    def _by_snippet(self, targets: list[Target]) -> None:
        plans: dict[Target, AlonePlan] = {}
        by_script: dict[File, list[Target]] = defaultdict(list)

        def plan_each() -> None:
            for target in targets:
                try:
                    plans[target] = plan = _alone_plan(target)
                    script = plan.route.script
                    if script and not plan.given.code and not undefined_names(script.file):
                        by_script[script.file].append(target)
                except CannotReachError as error:
                    target.setbacks.append(str(error))
                    plans.pop(target, None)

        on_large_stack(plan_each)
        for script, group in by_script.items():
            self._by_script(script, group)
        for target, plan in plans.items():
            if target.result is None or (target.result.verdict == NOT_VERIFIED and not target.was_reached):
                self._alone(target, plan)
            elif target.result.kind == "interval" and target.result.samples == 1:
                # Start-up swamps a single cold sample. Alone, the timer's lines are repeated.
                cold = target.result
                self._alone(target, plan)
                target.result = target.result if target.result.verdict != NOT_VERIFIED else cold

    def _by_script(self, script: File, targets: list[Target]) -> None:
        name, top = import_name(script.path)
        command = ["{python}", "-m", name] if needs_package(script) else ["{python}", os.path.realpath(script.path)]
        folder = top if needs_package(script) else script.path.parent
        title = shown_path(script.path)
        # A notebook's timer mostly runs once, on a cold model. Alone, its lines are repeated.
        if script.path.suffix == ".ipynb":
            targets = [each for each in targets if getattr(each.probe, "form", "") not in ("reads", "with")]
        run = self._attempt(targets, title, command, folder)
        if "FileNotFoundError" in run.ending and folder != script.project.root:
            folder = script.project.root
            self._attempt([each for each in targets if each.result is None], title, command, folder)
        short = [
            t
            for t in targets
            if t.result and t.result.kind == "interval" and t.result.series and t.result.samples < _FEW_SAMPLES
        ]
        self._attempt(short if run.ending == "ended" else [], title, command, folder, wants_series=False)
        # Timers that overlap and run only once can't be measured together.
        for target in targets if len(targets) > 1 else ():
            if target.result is None and target.was_reached:
                self._attempt([target], title, command, folder)
        for target in targets if script.path.suffix != ".ipynb" else ():
            target.next_step = f"run it with `-- python {shlex.quote(title)} ...`"

    def _alone(self, target: Target, plan: AlonePlan) -> None:
        try:
            details = on_large_stack(lambda: plan.details)
        except CannotReachError as error:
            target.setbacks.append(str(error))
            return
        has_timed_out = any("time limit" in each for each in target.setbacks)
        if (
            has_timed_out
            and not details["function"]
            and not any(each.content != "True" for cuts in plan.cuts.values() for each in cuts)
        ):
            return  # nothing was cut, so this would be the same run
        names = "; ".join(f"{name} = ..." for name in plan.parameters)
        supply = f"add `# torchlint: given {names}`" if names else "supply what it lacks with `# torchlint: given`"
        target.next_step = f"{supply}, or {target.next_step or 'name the real command after `--`'}"
        name = os.path.basename(details["path"])
        title = (
            f"`{details['function']}` in {name} alone"
            if details["function"]
            else f"the part of {name} that leads to it"
        )
        self._attempt([target], title, [], Path(details["path"]).parent, details, plan.cuts)

    def _attempt(
        self,
        targets: list[Target],
        title: str,
        command: list[str],
        folder: Path,
        alone: Record | None = None,
        cuts: Mapping[Path, list[Edit]] | None = None,
        wants_series: bool = True,
    ) -> Run:
        if not targets:
            return Run()
        plan = replace(self._plan(targets, command, folder, alone, cuts or {}), wants_series=wants_series)
        self._progress.say(f"running {title}")
        with self._progress.running(title, len(plan.probes)) as show:
            run = supervise(
                plan, self.machine.python, lambda records: show(sum(r["state"] == "done" for r in records.values()))
            )
        if run.spared:
            listed = ", ".join(shown_path(Path(each)) for each in run.spared[:_MOST_SPARED])
            more = f" and {len(run.spared) - _MOST_SPARED} more" if len(run.spared) > _MOST_SPARED else ""
            self._progress.say(f"left as they were, though the program writes or deletes them: {listed}{more}")
        for target in targets:
            self._conclude(target, title, plan, run)
        self._save(targets, plan)
        if run.was_interrupted:
            raise KeyboardInterrupt
        return run

    def _plan(
        self,
        targets: list[Target],
        command: list[str],
        folder: Path,
        alone: Record | None,
        cuts: Mapping[Path, list[Edit]],
    ) -> Plan:
        project = targets[0].project
        probes = instrument.compatible({each.number: each.probe for each in targets})
        paths = {wrap.site.path for n, probe in probes.items() for wrap in instrument.wraps_for(n, probe)} | set(cuts)
        texts = {path: file.source.text for path in paths if (file := self._project_of(path).file(path))}
        sources = instrument.instrumented(probes, texts, cuts)
        root = os.path.realpath(project.root)
        return Plan(
            command,
            os.path.realpath(folder),
            root,
            {os.path.realpath(path): text for path, text in sources.items()},
            {str(number): probe.kind for number, probe in probes.items()},
            self.options.timeout,
            alone,
            environment={**self.machine.environment, **({} if self.options.command else {"PYTHONPATH": root})},
        )

    def _conclude(self, target: Target, title: str, plan: Plan, run: Run) -> None:
        record = run.records.get(str(target.number))
        result = record and judge(record, "command" if self.options.command else "snippet", run.stand_ins)
        target.was_reached = record is not None or str(target.number) not in plan.probes
        if result and result.verdict == NOT_VERIFIED and result.samples == 0:
            target.setbacks.append(result.reason or "")
            target.was_reached = False
        elif result:
            is_busy = self.machine.is_gpu_busy and result.device != "the CPU"
            target.result = replace(result, notes=[*result.notes, *["the GPU was busy with other work"] * is_busy])
        elif run.failed or run.was_interrupted:
            target.setbacks.append(f"{title} {run.ending}")
        elif target.was_reached:
            target.setbacks.append(f"{title} reached it, but {run.ending or 'was stopped'} with no undisturbed sample")
        else:
            target.setbacks.append(f"{title} {run.ending} and never reached it")

    def _save(self, targets: list[Target], plan: Plan) -> None:
        folder = self.options.snippets
        measured = [each for each in targets if each.result is not None and str(each.number) in plan.probes]
        if folder is None or not measured:
            return
        headings = {
            str(t.number): f"{shown_position(t.diagnostic.site)}: {t.diagnostic.code} {t.diagnostic.message}"
            for t in targets
        }
        first = measured[0].diagnostic.site
        name = os.path.relpath(first.path.with_suffix(""), measured[0].project.root)
        stem = f"{name}_{first.start.row}_{first.start.column}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            saved = save_snippet(folder, stem, plan, {number: headings[number] for number in plan.probes})
        except OSError as error:
            self._progress.say(f"can't save the snippet in {folder}: {error.strerror}")
        else:
            self._progress.say(f"saved {saved}")


def _alone_plan(target: Target) -> AlonePlan:
    probe = target.probe
    is_replayed = isinstance(probe, IntervalProbe) and probe.form != "magic"
    if isinstance(probe, IntervalProbe):
        sites = [probe.use] if probe.use else [probe.start, probe.stop]
    else:
        sites = [probe.start, probe.site] if isinstance(probe, DriftProbe) else [probe.site]
    scope = scope_at(target.project, sites[-1], is_decorator=getattr(probe, "form", "") == "decorator")
    if scope is None:
        raise CannotReachError(f"{shown_path(sites[-1].path)} can no longer be read")
    rows = [row for site in sites for row in (site.span.start.row, site.span.end.row)]
    return AlonePlan(routes_to(scope)[0], (min(rows), max(rows)), target.number if is_replayed else None)
