"""Reaching findings without a command: by their scripts, and then alone."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from torchlint.analysis.files import File
from torchlint.engine.places import shown_path
from torchlint.probes import DriftProbe, EventProbe, IntervalProbe, TimerForm
from torchlint.results import Verdict
from torchlint.source.stack import on_large_stack
from torchlint.verify.diagnose.verdicts import FEWEST_TO_CLEAR
from torchlint.verify.plan.alone.given import CannotReachError
from torchlint.verify.plan.alone.isolation import Isolation, import_name, needs_package, undefined_names
from torchlint.verify.plan.routes import routes_to, scope_at
from torchlint.verify.plan.targets import Attempt, Launch, Target
from torchlint.verify.recording import End
from torchlint.verify.runtime.plan import Kind

_FEW_SAMPLES = 5


def reach(targets: list[Target], checked: Container[Path], launch: Launch) -> None:
    """Only a script among the `checked` files is ever started."""
    plans: dict[Target, Isolation] = {}
    by_script: dict[File, list[Target]] = defaultdict(list)

    def plan_each() -> None:
        for target in targets:
            try:
                plan = _isolation(target, checked)
                script = plan.route.script
                if script and not plan.given.code and not undefined_names(script.file):
                    by_script[script.file].append(target)
                plans[target] = plan
            except CannotReachError as error:
                target.reasons.append(str(error))

    on_large_stack(plan_each)
    for script, group in by_script.items():
        _by_script(script, group, launch)
    for target, plan in plans.items():
        first, result = target.judged, target.verification
        if target.was_refused:
            continue
        if first is None or (result.verdict is Verdict.NOT_VERIFIED and not target.was_reached):
            _alone(target, plan, launch)
        elif target.kind is Kind.INTERVAL and result.samples < (2 if result.upholds_finding else FEWEST_TO_CLEAR):
            # Start-up swamps a cold sample. Alone, the timer's lines are repeated.
            _alone(target, plan, launch)
            target.judged = first if target.verification.verdict is Verdict.NOT_VERIFIED else target.judged


def _by_script(script: File, targets: list[Target], launch: Launch) -> None:
    (name, top), title, is_module = import_name(script.path), shown_path(script.path), needs_package(script)
    command = ["{python}", "{script}", *(["-m", name] if is_module else [os.path.realpath(script.path)])]
    is_notebook = script.path.suffix == ".ipynb"
    if is_notebook:  # its timers mostly run once, on a cold model. Alone, their lines are repeated
        targets = [each for each in targets if _form(each) not in (TimerForm.READS, TimerForm.WITH)]
    attempt = Attempt(targets, title, command, top if is_module else script.path.parent)
    run = launch(attempt)
    if run.lacked_file and attempt.folder != script.project.root:
        attempt = replace(attempt, targets=[each for each in targets if not each.judged], folder=script.project.root)
        launch(attempt)
    timers = (each for each in targets if each.kind is Kind.INTERVAL and each.verification.series)
    short = [each for each in timers if each.verification.samples < _FEW_SAMPLES and run.end is End.FINISHED]
    launch(replace(attempt, targets=short, wants_series=False))
    for target in targets:
        # Timers that overlap and run only once can't be measured together.
        if len(targets) > 1 and not target.judged and target.was_reached and not target.was_refused:
            launch(replace(attempt, targets=[target]))
    start = f"-m {name}" if is_module else shlex.quote(title)
    where = f" from {shown_path(top)}" if is_module and top != Path.cwd() else ""
    for target in targets:
        if not is_notebook and not target.was_refused:
            target.next_step = f"run it{where} with `-- python {start}` and the arguments that it needs"


def _alone(target: Target, plan: Isolation, launch: Launch) -> None:
    try:
        alone = on_large_stack(lambda: plan.details)
    except CannotReachError as error:
        target.reasons.append(str(error))
        return
    is_cut = alone.function or any(each.content != "True" for cuts in plan.cuts.values() for each in cuts)
    if target.has_timed_out and not is_cut:
        return  # this would be the same run
    by_command = target.next_step or "name the real command after `--`"
    path = Path(alone.path)
    title = (
        f"`{alone.function}` in {path.name} alone" if alone.function else f"the part of {path.name} that leads to it"
    )
    run = launch(Attempt([target], title, [], path.parent, alone, plan.cuts))
    names = "; ".join(f"{each} = ..." for each in dict.fromkeys([*plan.parameters, *run.lacking]))
    scope = plan.route.scope
    place = f"`{scope.name}`" if scope.parent else scope.module.file.path.name
    if not target.was_refused:
        target.next_step = f"add `# torchlint: given {names}` to {place}, or {by_command}" if names else by_command


def _form(target: Target) -> TimerForm | None:
    return target.probe.form if isinstance(target.probe, IntervalProbe) else None


def _isolation(target: Target, checked: Container[Path]) -> Isolation:
    probe = target.probe
    is_replayed = isinstance(probe, IntervalProbe) and probe.form is not TimerForm.MAGIC
    if isinstance(probe, IntervalProbe):
        sites = [probe.use] if probe.use else [probe.start, probe.stop]
    else:
        start = probe.start if isinstance(probe, (DriftProbe, EventProbe)) else None
        sites = [start or probe.site, probe.site]
    is_decorator = _form(target) is TimerForm.DECORATOR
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
