"""The parts of a usual step whose correction is estimated, by replaying its profile."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.account import Cause
from torchlint.costs import HostWork, SmallLaunches, Waits
from torchlint.verify.diagnose.step.evidence import Evidence, Item, main_function, weighed
from torchlint.verify.runtime.spans.estimates import Saving, Waste
from torchlint.verify.runtime.spans.profile import Work
from torchlint.verify.runtime.spans.replay import BRIEF_MS, Replay, is_host_work


def items(evidence: Evidence) -> Iterator[Item]:
    if estimate := evidence.estimate:
        yield from (_item(each, estimate.replay, evidence) for each in estimate.savings)


def lesser(evidence: Evidence) -> Iterator[Item]:
    """Those that gain too little for a finding."""
    if estimate := evidence.estimate:
        yield from (_item(each, estimate.replay, evidence) for each in estimate.lesser())


def _item(saving: Saving, replay: Replay, evidence: Evidence) -> Item:
    # A wait that is only freed keeps its work, such as an upload's copy.
    freed = [(replay.spans[at].place, min(replay.host_ms(at), BRIEF_MS * replay.runs[at])) for at in saving.unblocked]
    item = Item(Cause.HOST_WORK, [*weighed(replay, saving.removed), *freed], saving.gain)
    works = {replay.spans[at].place.work for at in saving.spans}
    if saving.waste is Waste.HOST_WORK:
        makes_input = evidence.ledger.loader is None and _precedes_upload(saving, replay)
        is_in_framework = all(place.is_in_framework for place, _ in item.weights)
        item.detail = main_function(item.weights)
        item.observe = lambda: evidence.cost(
            HostWork, item, is_save=Work.SAVE in works, makes_input=makes_input, is_in_framework=is_in_framework
        )
    elif saving.waste is Waste.SMALL_LAUNCHES:
        item.cause, item.detail = Cause.SMALL_LAUNCHES, f"a loop of {saving.rounds:,}"
        loop = evidence.context.row(saving.loop)
        item.observe = lambda: evidence.cost(SmallLaunches, item, rounds=saving.rounds, loop=loop)
    else:
        _as_waits(item, [at for at in saving.spans if replay.spans[at].waits], replay, evidence)
    return item


def _as_waits(item: Item, waiting: list[int], replay: Replay, evidence: Evidence) -> None:
    """A loop that only serves to read goes with them, but it is the lines that wait which are named."""
    places, count = [replay.spans[at].place for at in waiting], max(1, round(sum(replay.runs[at] for at in waiting)))
    works, lines = {each.work for each in places}, {each.lines[:1] for each in places}
    item.cause, item.detail = Cause.READS if Work.READ in works else Cause.WAITS, f"{count:,} a step"
    item.weights = [each for each in item.weights if each[0].lines[:1] in lines]
    item.observe = lambda: evidence.cost(
        Waits,
        item,
        function=main_function(weighed(replay, waiting)),
        count=count,
        reads=Work.READ in works,
        uploads=Work.UPLOAD in works,
        synchronizes=Work.SYNCHRONIZE in works,
    )


def _precedes_upload(saving: Saving, replay: Replay) -> bool:
    """Whether the next thing that the GPU is given is data."""
    order = replay.profile.order
    last = max(at for at, span in enumerate(order) if span in saving.removed)
    following = (replay.spans[at] for at in (*order[last + 1 :], *order))
    return next((each.place.work is Work.UPLOAD for each in following if not is_host_work(each)), False)
