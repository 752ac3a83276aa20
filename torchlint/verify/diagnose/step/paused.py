"""The parts of the step that are shares of rarer work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from torchlint.account import Cause
from torchlint.costs import HostWork, RestartedWorkers, SmallLaunches
from torchlint.verify.diagnose.step.evidence import Evidence, Item, Weights, main_function
from torchlint.verify.runtime.records import Line, Origin
from torchlint.verify.runtime.spans.estimates import MANY_ROUNDS
from torchlint.verify.runtime.spans.profile import Place, Span, Work
from torchlint.verify.runtime.spans.replay import is_host_work
from torchlint.verify.runtime.step.ledger import Pause, Remedy, idle_ms

_MOSTLY = 0.5
_FAR_SMALLER = 8


def items(evidence: Evidence) -> Iterator[Item]:
    ledger, groups = evidence.ledger, defaultdict(list)
    for pause in ledger.pauses:
        if evidence.recording.lacks_ranks and pause.count == 1 and pause.place.work in (Work.MODEL, Work.READ):
            continue  # another machine's torchlint may have held the job up
        is_start = pause.place.work is Work.EPOCH_START and pause.loader is not None
        groups[pause.loader if is_start else _root(pause.place, ledger.place, evidence.loops)].append(pause)
    for pauses in groups.values():
        yield from (_starts(pauses, evidence) if pauses[0].place.work is Work.EPOCH_START else _group(pauses, evidence))


def _root(place: Place, step: Place, loops: dict[Line, list[int]]) -> object:
    """The line where it leaves the way to the step's call of the model, or a loop there that the step isn't in."""
    line = next((each for each in reversed(place.lines) if each not in step.lines), None)
    shared = {(each.path, row) for each in step.lines for row in loops.get(each, ())}
    own = ((line.path, row) for row in loops.get(line, ()) if (line.path, row) not in shared) if line else iter(())
    return next(own, line or place.function)


def _how_often(pause: Pause) -> str:
    return f"every {round(pause.period):,} steps" if pause.count > 1 else f"once in {round(pause.period):,} steps"


def _weights(pauses: list[Pause]) -> Weights:
    return [(each.place, each.ms) for each in pauses]


def _group(pauses: list[Pause], evidence: Evidence) -> Iterator[Item]:
    spans = evidence.spans
    fetches = [each for each in pauses if each.place.work is Work.FETCH]
    rest = [each for each in pauses if each not in fetches]
    if fetches:
        yield (item := Item(Cause.LOADING, [], ms=idle_ms(fetches), detail=_how_often(fetches[0])))
        _as_loading(item, fetches[0].loader, evidence)
    if not spans:
        yield Item(Cause.OTHER, [], ms=sum(each.ms for each in pauses) - idle_ms(fetches))
        return
    if on_host := [each for each in rest if _is_on_host(each, spans)]:
        yield _host_work(on_host, evidence)
    rest = [each for each in rest if each not in on_host]
    busy = [(each.place, each.ms * (1 - each.idle_share)) for each in (*fetches, *rest)]
    yield Item(Cause.COMPUTING, busy, ms=sum(ms for _, ms in busy))
    yield _launching(rest, evidence, spans)


def _is_on_host(pause: Pause, spans: list[Span]) -> bool:
    """A checkpoint's downloads keep the GPU busy too, and go with it."""
    place = pause.place
    if place.work is not Work.PLAIN:
        return place.work is Work.SAVE
    on_line = [each for each in spans if each.place.lines[:1] == place.lines[:1]]
    own = [each for each in on_line if each.place.function == place.function] or on_line * (not place.is_in_framework)
    return pause.idle_share > _MOSTLY and not any(map(_launches, own))


def _launches(span: Span) -> bool:
    """One that outlasts its sleep in a pause may only be long."""
    return not is_host_work(span) and (not span.waits or not span.runs or span.place.work is not Work.PLAIN)


def _host_work(pauses: list[Pause], evidence: Evidence) -> Item:
    ms, most = sum(each.ms for each in pauses), max(pauses, key=lambda each: each.ms)
    detail = ", ".join(filter(None, (main_function(_weights(pauses)), _how_often(most))))
    item, is_save = Item(Cause.HOST_WORK, _weights(pauses), ms, ms, detail), most.place.work is Work.SAVE
    item.observe = lambda: evidence.cost(HostWork, item, period=round(most.period), is_save=is_save)
    return item


def _launching(pauses: list[Pause], evidence: Evidence, spans: list[Span]) -> Item:
    """It is a mistake in a loop that gives the model tiny batches, or in one that doesn't call it."""
    item = Item(Cause.LAUNCHING, [], ms=idle_ms(pauses))
    calls = [each for each in pauses if each.place.work is Work.MODEL and each.calls >= MANY_ROUNDS]
    top = max(calls or pauses, key=lambda each: each.ms, default=None)
    loop = _loop_of(top.place, spans) if top else None
    if top and calls and top.batch and top.batch <= max(1, (evidence.ledger.batch or 0) // _FAR_SMALLER):
        item.weights, item.detail, rounds, line = _weights([top]), f"batches of {top.batch}", top.calls, None
    elif top and loop and not calls:
        item.weights, item.detail, (line, rounds) = _weights(pauses), f"a loop of {loop[1]:,}", loop
    else:
        return item
    item.cause, item.gain, item.detail = Cause.SMALL_LAUNCHES, item.ms, f"{item.detail}, {_how_often(top)}"
    facts = {"rounds": rounds, "batch": top.batch, "loop": evidence.context.row(line), "period": round(top.period)}
    item.observe = lambda: evidence.cost(SmallLaunches, item, function="", **facts)
    return item


def _loop_of(place: Place, spans: list[Span]) -> tuple[Line, int] | None:
    own = (each for each in spans if each.place.lines == place.lines and each.starts_line and each.runs >= MANY_ROUNDS)
    rows = (
        (Line(line.path, loops[-1]), each.runs)
        for each in own
        for line, loops in zip(place.lines, each.loops, strict=True)
        if loops
    )
    return next(rows, None)


def _as_loading(item: Item, origin: Origin | None, evidence: Evidence) -> None:
    if origin is None:
        return
    item.weights, item.is_measured, verdict = [(Place((origin.line,)), item.ms)], True, evidence.workers(origin)[1]
    if verdict and verdict.steps and verdict.upholds_finding and origin != evidence.ledger.loader:
        item.steps, item.gain = verdict.steps, min(item.ms, verdict.steps.gain_ms)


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
