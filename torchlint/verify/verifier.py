"""Giving each finding a verdict: by the user's command, by its script, or by its function alone."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchlint.analysis.files import File, Project
from torchlint.engine.checking import Engine
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.outcome import Job
from torchlint.engine.places import shown_path, shown_position
from torchlint.errors import UsageError
from torchlint.probes import (
    ClonesProbe,
    DriftProbe,
    EventProbe,
    IntervalProbe,
    Measurable,
    SharesProbe,
    TimerForm,
    Unmeasurable,
    WorkerSweep,
)
from torchlint.source.edits import Edit
from torchlint.source.stack import on_large_stack
from torchlint.verify import ending, instrument
from torchlint.verify.commands import script_of, shown_command
from torchlint.verify.given import CannotReachError
from torchlint.verify.isolation import Isolation, import_name, needs_package, undefined_names
from torchlint.verify.machine import Machine, check_command, inspect_machine
from torchlint.verify.merging import advised, with_sightings
from torchlint.verify.narration import Narrator, Progress, activity
from torchlint.verify.routes import routes_to, scope_at
from torchlint.verify.runtime.outcome import End, Run
from torchlint.verify.runtime.plan import SLOW_LOADERS, Plan, Record
from torchlint.verify.runtime.protection import NO_CONSENT, Protection, user_agrees
from torchlint.verify.runtime.supervise import supervise
from torchlint.verify.runtime.verdicts import CONFIRMED, FEWEST_TO_CLEAR, NOT_VERIFIED, Verification, judge
from torchlint.verify.snippets import save_snippet
from torchlint.verify.watching import Sighting, Watch

_FEW_SAMPLES = 5
TIMEOUT, START_UP_TIMEOUT = 120.0, 600.0
_NEED_NO_GPU = WorkerSweep, ClonesProbe, SharesProbe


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


@dataclass(eq=False)
class Target:
    number: int
    diagnostic: Diagnostic
    probe: Measurable
    project: Project
    result: Verification | None = None
    reasons: list[str] = field(default_factory=list)
    """Why each attempt so far gave nothing."""
    was_reached: bool = False
    has_timed_out: bool = False
    was_refused: bool = False
    """The script refused to run, or needs a write that was refused. A cut-down run would get around that."""
    next_step: str = ""
    loop: Record = field(default_factory=dict)
    """The job's loop over the flagged loader."""


class Verifier:
    def __init__(self, options: Options, engine: Engine, progress: Progress) -> None:
        self.options = options
        self.was_interrupted = False
        self.job: Job | None = None
        self._engine = engine
        self._project_of = engine.project_of
        self._progress = progress
        self._narrator = Narrator(progress, has_command=bool(options.command))
        self._sightings: list[Sighting] = []

    def verify(self, diagnostics: list[Diagnostic], checked: list[Path]) -> list[Diagnostic]:
        """With those that only the command's run finds. Only a script among the `checked` files is ever started."""
        check_command(self.options.command, self.options.python)
        self._checked = checked
        targets = {
            number: Target(number, each, each.probe, self._project_of(each.site.path))
            for number, each in enumerate(diagnostics, 1)
            if each.probe is not None and not isinstance(each.probe, Unmeasurable)
        }
        if targets or self.options.command:
            self._measure(list(targets.values()))
        verified = []
        for number, each in enumerate(diagnostics, 1):
            target = targets.get(number)
            each = replace(each, verification=self._outcome(each, target))
            verified.append(advised(each, target.loop if target else {}, self.options.command, self._engine))
        return with_sightings(verified, self._sightings, self._engine)

    def _outcome(self, diagnostic: Diagnostic, target: Target | None) -> Verification:
        if target is None:
            return Verification(
                NOT_VERIFIED, getattr(diagnostic.probe, "reason", "this finding has nothing to measure")
            )
        if target.result is not None:
            return target.result
        reasons = target.reasons or ["interrupted before it was measured"]
        return Verification(NOT_VERIFIED, "\n".join(filter(None, [*dict.fromkeys(reasons), target.next_step])))

    def _measure(self, targets: list[Target]) -> None:
        options = self.options
        self.machine: Machine = inspect_machine(options.python, options.device, options.command)
        script = script_of(options.command) or "".join(options.command[:1])
        self.job = Job(shown_command(options.command), self.machine.description, script)
        if problem := self.machine.problem:
            self._progress.say(f"can't verify: {problem} in {self.machine.python}; {self.machine.advice}")
        for target in targets:
            if problem:
                target.reasons.append(problem)
            elif not self.machine.gpu and not isinstance(target.probe, _NEED_NO_GPU):
                target.reasons.append("no CUDA device")
        targets = [each for each in targets if not each.reasons]
        if not problem and (targets or options.command):
            problem = self._protect()
        if problem:
            for target in targets:
                target.reasons.append(problem)
            self.job = self.job._replace(trouble=problem, is_unmeasured=True) if options.command else self.job
        if problem or not (targets or options.command):
            return
        in_each_folder = {each.parent: each for each in self._checked}.values() if options.command else ()
        roots = [each.project.root for each in targets] + [self._project_of(each).root for each in in_each_folder]
        self._roots = list(dict.fromkeys(map(os.path.realpath, roots or [Path.cwd()])))
        try:
            if options.command:
                self._by_command(targets)
            else:
                self._by_snippet(targets)
        except KeyboardInterrupt:
            self.was_interrupted = True
            if not self.job.trouble:
                is_unmeasured = bool(options.command) and not self.job.watched
                self.job = self.job._replace(
                    trouble=f"{self._title} was interrupted".strip(), is_unmeasured=is_unmeasured
                )

    @property
    def _title(self) -> str:
        return f"`{shown_command(self.options.command)}`" if self.options.command else ""

    def _protect(self) -> str | None:
        """Why nothing may be run."""
        options = self.options
        self._protection = protection = Protection.of_this_machine()
        if protection.gap and not (options.accepts_gaps or user_agrees(protection.gap)):
            self._progress.warn(f"nothing is run without `--verify-unprotected`. {protection.gap}")
            return NO_CONSENT
        promise = protection.promise([shown_path(each) for each in options.writable], list(options.network))
        self._progress.say(f"verifying runs your code. {promise}")
        return None

    def _by_command(self, targets: list[Target]) -> None:
        command, title = self.options.command, self._title
        watch = Watch(self._engine, self._checked, command, has_gpu=bool(self.machine.gpu))
        watch.kinds = watch.kinds or [SLOW_LOADERS] * (not targets)  # the job always runs, up to its steps
        run = self._attempt(targets, title, command, Path.cwd(), watch=watch)
        self._sightings = list(watch.sightings(run))
        self._judge_job(targets, watch, run)
        if run.end is End.INTERRUPTED:
            raise KeyboardInterrupt
        # A loop that is too short to try workers in leaves the loader to be timed alone.
        unswept = [t for t in targets if isinstance(t.probe, WorkerSweep) and t.was_reached and t.result is None]
        for target in unswept if watch.kinds else ():
            if target.loop.get("is_cut_short"):
                target.reasons = [f"the steps of {title} are so slow that the time ran out before workers were tried"]
                target.next_step = "raise `--verify-timeout`"
            elif run.end in (End.MEASURED, End.TIMED_OUT):
                target.reasons = [f"{title} made the loader, but drew too few batches from it while it was watched"]
                target.next_step = "name a command that gets to its loop sooner, or leave the command out"
            elif not target.was_refused:
                target.reasons.clear()
        self._attempt([each for each in unswept if not each.reasons], title, command, Path.cwd())
        self._judge_job(targets, watch, run)

    def _judge_job(self, targets: list[Target], watch: Watch, run: Run) -> None:
        assert self.job is not None
        is_measured = any(each.result for each in targets) or bool(self._sightings) or watch.has_figures(run)
        unreached = sum(str(each.number) not in run.records for each in targets)
        has_account = watch.kinds and run.imported_torch and (is_measured or run.end in (End.MEASURED, End.FINISHED))
        self.job = self.job._replace(
            watched=watch.account(run, unreached) if has_account else "",
            trouble=ending.trouble(self._title, run, is_measured=is_measured),
            is_unmeasured=not is_measured,
        )

    def _by_snippet(self, targets: list[Target]) -> None:
        plans: dict[Target, Isolation] = {}
        by_script: dict[File, list[Target]] = defaultdict(list)

        def plan_each() -> None:
            for target in targets:
                try:
                    plans[target] = plan = _isolation(target, set(self._checked))
                    script = plan.route.script
                    if script and not plan.given.code and not undefined_names(script.file):
                        by_script[script.file].append(target)
                except CannotReachError as error:
                    target.reasons.append(str(error))
                    plans.pop(target, None)

        on_large_stack(plan_each)
        for script, group in by_script.items():
            self._by_script(script, group)
        for target, plan in plans.items():
            first = target.result
            if target.was_refused:
                continue
            if first is None or (first.verdict == NOT_VERIFIED and not target.was_reached):
                self._in_isolation(target, plan)
            elif first.kind == "interval" and first.samples < (2 if first.verdict == CONFIRMED else FEWEST_TO_CLEAR):
                # Start-up swamps a cold sample. Alone, the timer's lines are repeated.
                self._in_isolation(target, plan)
                target.result = target.result if target.result and target.result.verdict != NOT_VERIFIED else first

    def _by_script(self, script: File, targets: list[Target]) -> None:
        name, top = import_name(script.path)
        command = [
            "{python}",
            "{script}",
            *(["-m", name] if needs_package(script) else [os.path.realpath(script.path)]),
        ]
        folder = top if needs_package(script) else script.path.parent
        title = shown_path(script.path)
        # A notebook's timer mostly runs once, on a cold model. Alone, its lines are repeated.
        if script.path.suffix == ".ipynb":
            targets = [
                each for each in targets if getattr(each.probe, "form", "") not in (TimerForm.READS, TimerForm.WITH)
            ]
        run = self._attempt(targets, title, command, folder)
        if run.lacked_file and folder != script.project.root:
            folder = script.project.root
            self._attempt([each for each in targets if each.result is None], title, command, folder)
        short = [
            t
            for t in targets
            if t.result and t.result.kind == "interval" and t.result.series and t.result.samples < _FEW_SAMPLES
        ]
        self._attempt(short if run.end is End.FINISHED else [], title, command, folder, wants_series=False)
        # Timers that overlap and run only once can't be measured together.
        for target in targets if len(targets) > 1 else ():
            if target.result is None and target.was_reached and not target.was_refused:
                self._attempt([target], title, command, folder)
        start = f"-m {name}" if needs_package(script) else shlex.quote(title)
        where = f" from {shown_path(top)}" * (needs_package(script) and top != Path.cwd())
        advice = f"run it{where} with `-- python {start}` and the arguments that it needs"
        for target in targets if script.path.suffix != ".ipynb" else ():
            target.next_step = "" if target.was_refused else advice

    def _in_isolation(self, target: Target, plan: Isolation) -> None:
        try:
            details = on_large_stack(lambda: plan.details)
        except CannotReachError as error:
            target.reasons.append(str(error))
            return
        if (
            target.has_timed_out
            and not details["function"]
            and not any(each.content != "True" for cuts in plan.cuts.values() for each in cuts)
        ):
            return  # nothing was cut, so this would be the same run
        by_command = target.next_step or "name the real command after `--`"
        name = os.path.basename(details["path"])
        title = (
            f"`{details['function']}` in {name} alone"
            if details["function"]
            else f"the part of {name} that leads to it"
        )
        run = self._attempt([target], title, [], Path(details["path"]).parent, details, plan.cuts)
        names = "; ".join(f"{each} = ..." for each in dict.fromkeys([*plan.parameters, *run.lacking]))
        scope = plan.route.scope
        place = f"`{scope.name}`" if scope.parent else scope.module.file.path.name
        if not target.was_refused:
            target.next_step = f"add `# torchlint: given {names}` to {place}, or {by_command}" if names else by_command

    def _attempt(
        self,
        targets: list[Target],
        title: str,
        command: list[str],
        folder: Path,
        isolation: Record | None = None,
        cuts: Mapping[Path, list[Edit]] | None = None,
        wants_series: bool = True,
        watch: Watch | None = None,
    ) -> Run:
        if not targets and watch is None:
            return Run()
        plan = replace(self._plan(targets, command, folder, isolation, cuts or {}, watch), wants_series=wants_series)
        self._progress.say(f"running {title}")
        with self._progress.doing(f"starting {title}") as show:
            python, protection = self.machine.python, self._protection
            run = supervise(
                plan, python, protection, lambda records: show(activity(records)), self._narrator.tell_denials
            )
        if run.end is End.NOT_STARTED and self.options.command:
            raise UsageError(f"{title} {run.ending}")
        for target in targets:
            self._conclude(target, title, plan, run)
        self._narrator.tell_of(title, run, is_wanting=any(each.result is None for each in targets))
        self._save(targets, plan)
        if run.end is End.INTERRUPTED and watch is None:
            raise KeyboardInterrupt
        return run

    def _plan(
        self,
        targets: list[Target],
        command: list[str],
        folder: Path,
        isolation: Record | None,
        cuts: Mapping[Path, list[Edit]],
        watch: Watch | None,
    ) -> Plan:
        hooks = watch.wraps if watch else []
        probes = instrument.compatible({each.number: each.probe for each in targets})
        paths = {wrap.site.path for n, probe in probes.items() for wrap in instrument.wraps_for(n, probe)} | set(cuts)
        paths |= {each.site.path for each in hooks}
        texts = {path: file.source.text for path in paths if (file := self._project_of(path).file(path))}
        sources = instrument.instrumented(probes, texts, cuts, hooks)
        root = os.path.realpath(targets[0].project.root) if targets else self._roots[0]
        return Plan(
            command,
            os.path.realpath(folder),
            root,
            {os.path.realpath(path): text for path, text in sources.items()},
            {str(number): probe.kind for number, probe in probes.items()},
            self.options.timeout or TIMEOUT,
            isolation,
            environment={**self.machine.environment, **({} if self.options.command else {"PYTHONPATH": root})},
            other_projects=self._roots,
            writable=[os.path.realpath(each) for each in self.options.writable],
            network=list(self.options.network),
            start_up_timeout=START_UP_TIMEOUT if self.options.command and not self.options.timeout else None,
            gpu=self.machine.gpu,
            watched=watch.kinds if watch else [],
        )

    def _conclude(self, target: Target, title: str, plan: Plan, run: Run) -> None:
        record = run.records.get(str(target.number))
        result = record and judge(record, "command" if self.options.command else "snippet", run)
        target.was_reached = record is not None or str(target.number) not in plan.probes
        target.loop = (record or {}).get("loop", {})
        target.has_timed_out = run.end is End.TIMED_OUT
        if result and (result.verdict != NOT_VERIFIED or result.samples):
            target.result = result
            return
        if result:
            target.reasons.append(result.reason or "")
            target.was_reached = False
        elif run.end in (End.FAILED, End.INTERRUPTED, End.NOT_STARTED, End.OUT_OF_SPACE) or run.was_refused_by_script:
            target.reasons.append(f"{title} {run.ending}")
        elif target.was_reached:
            target.reasons.append(f"{title} reached it, but {run.ending or 'was stopped'} with no undisturbed sample")
        else:
            target.reasons.append(f"{title} {run.ending} and never reached it")
        if run.end not in (End.MEASURED, End.INTERRUPTED):
            target.reasons += run.blame
        if not run.was_instrumented and not run.blame and run.end is not End.INTERRUPTED:
            target.reasons.append(ending.NOT_INSTRUMENTED)
        if run.fails_for_a_write or run.end is End.OUT_OF_SPACE or run.was_refused_by_script:
            target.was_refused, target.next_step = True, ""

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
            findings = {number: headings[number] for number in plan.probes}
            saved = save_snippet(folder, stem, plan, findings, shown_command(self.options.command))
        except OSError as error:
            self._progress.say(f"can't save the snippet in {folder}: {error.strerror}")
        else:
            self._progress.say(f"saved {saved}")


def _isolation(target: Target, checked: Container[Path]) -> Isolation:
    probe = target.probe
    is_replayed = isinstance(probe, IntervalProbe) and probe.form is not TimerForm.MAGIC
    if isinstance(probe, IntervalProbe):
        sites = [probe.use] if probe.use else [probe.start, probe.stop]
    else:
        start = probe.start if isinstance(probe, (DriftProbe, EventProbe)) else None
        sites = [start or probe.site, probe.site]
    is_decorator = getattr(probe, "form", "") is TimerForm.DECORATOR
    scope = scope_at(target.project, sites[-1], is_decorator=is_decorator)
    if scope is None:
        raise CannotReachError(f"{shown_path(sites[-1].path)} can no longer be read")
    if isinstance(probe, IntervalProbe) and probe.queued:
        if scope_at(target.project, probe.queued) is not scope and not is_decorator:
            raise CannotReachError("run alone, it would lack the work that is queued before it")
        sites += [] if is_decorator else [probe.queued]
    route = routes_to(scope, checked)[0]
    if route.script and route.script.file.path not in checked:
        raise CannotReachError(f"{shown_path(route.script.file.path)} isn't among the checked files, so it isn't run")
    rows = [row for site in sites for row in (site.span.start.row, site.span.end.row)]
    return Isolation(route, (min(rows), max(rows)), target.number if is_replayed else None)
