"""Loaders that the job waits for, and with which more workers are faster."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.observations import Row, SlowLoader
from torchlint.results import Verification
from torchlint.verify.diagnose.diagnosis import Caveat, Conclusion, Context, Diagnosis, Fine, Observed, name_of
from torchlint.verify.diagnose.sweeps import side_loader
from torchlint.verify.diagnose.verdicts import FEWEST_TO_CLEAR, Judged, least_reassuring
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.collect.epochs import Epochs
from torchlint.verify.runtime.collect.loops import Loop, Loops
from torchlint.verify.runtime.collect.steps import NOTICEABLE_IDLING
from torchlint.verify.runtime.experiments.workers import Workers
from torchlint.verify.runtime.records import Sweep


def diagnose(recording: Recording, context: Context) -> Iterator[Conclusion]:
    for ranks in recording.by_key(Loop):
        origin = ranks[0].origin
        about = "loader", context.any_row(origin.line)
        name = name_of(*about)
        sweeps = [each for each in recording.of(Sweep) if each.origin and each.origin.key == origin.key]
        trials = [each for each in sweeps if each.is_in_job]
        judged = least_reassuring(trials, recording)
        paces = [each.pace for each in ranks if each.pace and len(each.pace.steps) >= FEWEST_TO_CLEAR]
        # Where other corrections came first, the trials begin with the written count again.
        firsts = [each.paces[0] for each in trials if each.paces and each.paces[0].steps]
        idle_share = max((each.idle_share for each in firsts or paces), default=0)
        side = side_loader(origin, recording)
        idle_share = side[0].wait / side[1] if side else idle_share
        if judged and judged.result.upholds_finding and isinstance(judged.record, Sweep):
            if judged.record.probe is None:  # otherwise it is a static finding's verdict
                site = context.row(origin.line)
                seen = site and Observed(slow_loader(site, judged.record, judged.result, context), judged.result)
                yield seen or Caveat(f"{name} is slow, but its file isn't checked", about)
        elif idle_share >= NOTICEABLE_IDLING:
            yield Caveat(f"{idle_share:.0%} of each step waits for {name}, but {_why_not_more(trials, judged)}", about)
        elif len(paces) == len(ranks) or (side and side[0].batches):
            yield Fine(about[1], "the job didn't wait for it")
        elif not any(each.move for each in sweeps):  # a crash is a finding of its own
            yield Caveat(f"{name} gave too few batches to tell", about)


def _why_not_more(trials: list[Sweep], judged: Judged | None) -> str:
    if judged:
        return judged.record.problem or judged.result.reason or "more workers didn't help"
    is_capped = any(each.paces and each.is_complete and not each.is_timed_out for each in trials)
    return "it has a worker for each core" if is_capped else "the run ended before more workers were tried"


def slow_loader(site: Row, sweep: Sweep, result: Verification, context: Context) -> SlowLoader:
    callee, library = (sweep.origin.callee, sweep.origin.library) if sweep.origin else ("", None)
    written, best = sweep.paces[0].workers, sweep.paces[sweep.best or 0].workers
    idle_share = result.steps.idle_share if result.steps else None
    return SlowLoader(site, callee, library, written, best, idle_share, sweep.used_gpu, context.command)


def _has_run(recording: Recording) -> bool:
    return bool(recording.of(Loop) or recording.of(Sweep))


DIAGNOSIS = Diagnosis(SlowLoader, (Epochs, Loops, Workers), diagnose, "loader", _has_run)
