"""A static finding on its way to a verdict, and one attempt to reach some of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torchlint.analysis.files import Project
from torchlint.engine.diagnostic import Diagnostic
from torchlint.probes import Measurable
from torchlint.results import Verdict, Verification
from torchlint.source.edits import Edit
from torchlint.verify.diagnose.verdicts import Judged, judge_probe
from torchlint.verify.launch.ending import NOT_INSTRUMENTED
from torchlint.verify.launch.outcome import Run
from torchlint.verify.recording import End
from torchlint.verify.runtime.plan import Alone, Kind, Plan


@dataclass(eq=False)
class Target:
    number: int
    diagnostic: Diagnostic
    probe: Measurable
    project: Project
    judged: Judged | None = None
    reasons: list[str] = field(default_factory=list)
    """Why each attempt so far gave nothing."""
    was_reached: bool = False
    has_timed_out: bool = False
    was_refused: bool = False
    """The script refused to run, or needs a write that was refused. A cut-down run would get around that."""
    next_step: str = ""

    @property
    def is_suspect(self) -> bool:
        """It is no finding unless the run confirms it."""
        return self.diagnostic.is_from_run

    @property
    def kind(self) -> Kind:
        return Kind(self.probe.kind)

    @property
    def verification(self) -> Verification:
        reasons = [*dict.fromkeys(self.reasons or ["interrupted before it was measured"]), self.next_step]
        return (
            self.judged.result if self.judged else Verification(Verdict.NOT_VERIFIED, "\n".join(filter(None, reasons)))
        )

    def conclude(self, title: str, plan: Plan, run: Run) -> None:
        judged = judge_probe(self.number, run)
        self.was_reached = bool(run.of_probe(self.number)) or self.number not in plan.probes
        self.has_timed_out = run.end is End.TIMED_OUT
        if judged and (judged.result.verdict is not Verdict.NOT_VERIFIED or judged.result.samples):
            self.judged = judged
            return
        if judged:
            self.reasons.append(judged.result.reason or "")
            self.was_reached = False
        elif run.end in (End.FAILED, End.INTERRUPTED, End.NOT_STARTED, End.OUT_OF_SPACE) or run.was_refused_by_script:
            self.reasons.append(f"{title} {run.ending}")
        elif self.was_reached:
            self.reasons.append(f"{title} reached it, but {run.ending or 'was stopped'} with no undisturbed sample")
        else:
            self.reasons.append(f"{title} {run.ending or 'was stopped'} and never reached it")
        if run.end not in (End.MEASURED, End.INTERRUPTED):
            self.reasons += run.blame
        if not run.was_instrumented and not run.blame and run.end is not End.INTERRUPTED:
            self.reasons.append(NOT_INSTRUMENTED)
        if run.fails_for_a_write or run.end is End.OUT_OF_SPACE or run.was_refused_by_script:
            self.was_refused, self.next_step = True, ""


@dataclass
class Attempt:
    targets: list[Target]
    title: str
    command: list[str]
    folder: Path
    alone: Alone | None = None
    cuts: Mapping[Path, list[Edit]] = field(default_factory=dict)
    wants_series: bool = True
    is_watched: bool = False
    """Whether it looks for findings of its own. Otherwise it isn't run without a target."""
    untried: list[str] = field(default_factory=list)


Launch = Callable[[Attempt], Run]
