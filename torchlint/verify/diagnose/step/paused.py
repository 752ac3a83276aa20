"""The parts of the step that are shares of rarer work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from torchlint.account import Cause
from torchlint.costs import HostWork, RestartedWorkers, SmallLaunches
from torchlint.verify.diagnose.step.evidence import Evidence, Item, Weights, main_function
from torchlint.verify.runtime.spans.estimates import MANY_ROUNDS
from torchlint.verify.runtime.spans.profile import Place, Work
from torchlint.verify.runtime.spans.replay import is_host_work
from torchlint.verify.runtime.step.ledger import Pause, Remedy

_MOSTLY = 0.5
_FAR_SMALLER = 8


def items(evidence: Evidence) -> Iterator[Item]:
    ledger, groups = evidence.ledger, defaultdict(list)
    for pause in ledger.pauses:
        is_start = pause.place.work is Work.EPOCH_START and pause.loader is not None
        groups[pause.loader if is_start else _root(pause.place, ledger.place)].append(pause)
    for pauses in groups.values():
        yield from _starts(pauses, evidence) if pauses[0].place.work is Work.EPOCH_START else _group(pauses, evidence)


def _root(place: Place, step: Place) -> object:
    """Where it leaves the way to the step's own call of the model."""
    return next((each for each in reversed(place.lines) if each not in step.lines), place.function)


def _how_often(pause: Pause) -> str:
    return f"every {round(pause.period):,} steps" if pause.count > 1 else f"once in {round(pause.period):,} steps"


def _weights(pauses: list[Pause]) -> Weights:
    return [(each.place, each.ms) for each in pauses]


def _group(pauses: list[Pause], evidence: Evidence) -> Iterator[Item]:
    top, batch = max(pauses, key=lambda each: each.ms), evidence.ledger.batch or 0
    calls = [each for each in pauses if each.place.work is Work.MODEL and each.calls >= MANY_ROUNDS]
    call = max(calls, key=lambda each: each.ms, default=None)
    replay = evidence.as_written
    launching = {each.place.lines for each in (replay.spans if replay else ()) if not is_host_work(each)}
    on_host = [each for each in pauses if replay and _is_on_host(each) and each.place.lines not in launching]
    if on_host:
        ms, most = sum(each.ms for each in on_host), max(on_host, key=lambda each: each.ms)
        detail = ", ".join(filter(None, (main_function(_weights(on_host)), _how_often(most))))
        host = Item(Cause.HOST_WORK, _weights(on_host), ms, ms, detail)
        is_save = most.place.work is Work.SAVE
        host.observe = lambda: evidence.cost(HostWork, host, period=round(most.period), is_save=is_save)
        yield host
    rest = [each for each in pauses if each not in on_host]
    busy = [(each.place, each.ms * (1 - each.idle_share)) for each in rest]
    yield Item(Cause.COMPUTING, busy, ms=sum(ms for _, ms in busy))
    for cause, is_fetch in ((Cause.LOADING, True), (Cause.LAUNCHING, False)):
        idle = [(each.place, each.ms * each.idle_share) for each in rest if (each.place.work is Work.FETCH) == is_fetch]
        item = Item(cause, idle if is_fetch or replay is None else [], ms=sum(ms for _, ms in idle))
        item.detail = _how_often(top) if is_fetch else ""
        if call and not is_fetch and replay and call.batch and call.batch <= max(1, batch // _FAR_SMALLER):
            _as_small_launches(item, call, evidence)
        yield item


def _is_on_host(pause: Pause) -> bool:
    """A checkpoint's downloads keep the GPU busy too, and go with it."""
    work = pause.place.work
    return work is Work.SAVE or (work is Work.PLAIN and pause.idle_share > _MOSTLY)


def _as_small_launches(item: Item, call: Pause, evidence: Evidence) -> None:
    item.cause, item.weights, item.gain = Cause.SMALL_LAUNCHES, _weights([call]), item.ms
    item.detail = f"batches of {call.batch}, {_how_often(call)}"
    figures = {"rounds": call.calls, "batch": call.batch, "period": round(call.period)}
    item.observe = lambda: evidence.cost(SmallLaunches, item, function="", **figures)


def _starts(pauses: list[Pause], evidence: Evidence) -> Iterator[Item]:
    top, ms = max(pauses, key=lambda each: each.ms), sum(each.ms for each in pauses)
    origin = top.loader
    item = Item(Cause.EPOCH_START, [(Place((origin.line,)), ms)] if origin else [], ms=ms, detail=_how_often(top))
    tried = (each for each in evidence.ledger.outcomes if each.remedy is Remedy.PERSISTENCE and each.loader == origin)
    outcome = next(tried, None)
    if outcome and outcome.is_unsafe:
        item.notes.append("Its dataset changes between epochs, so workers that persist would read an old copy.")
    elif outcome and origin:
        item.is_measured, item.gain = bool(outcome.corrected), ms - sum(outcome.corrected)
        facts = {"callee": origin.callee, "library": origin.library, "is_remade": outcome.is_remade}
        item.observe = lambda: evidence.cost(RestartedWorkers, item, period=round(top.period), **facts)
    yield item
