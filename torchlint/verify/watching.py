"""Watching a job: the hooks on its clocks, what its records show, and a sentence on the rest."""

from __future__ import annotations

import os
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torchlint.engine.checking import Engine
from torchlint.engine.places import shown_path
from torchlint.observations import EarlyStop, GpuBatches, Observation, Row, SlowLoader
from torchlint.source.file import Location, is_notebook
from torchlint.source.stack import on_large_stack
from torchlint.verify.instrument import Wrap
from torchlint.verify.runtime.outcome import Run
from torchlint.verify.runtime.phases import NOTICEABLE_IDLING, steps_as_written
from torchlint.verify.runtime.plan import GPU_BATCHES, HOOKS_NAME, SLOW_LOADERS, TIMERS, Record
from torchlint.verify.runtime.stats import milliseconds
from torchlint.verify.runtime.verdicts import CONFIRMED, CRASHES, FEWEST_TO_CLEAR, Verification, judge

_KINDS = {EarlyStop: TIMERS, SlowLoader: SLOW_LOADERS, GpuBatches: GPU_BATCHES}
_MOST_DOUBTS = 3
_CLEARLY_LONGER = 1.2
"""Nothing in the code points at such a timer, so the tail of one last launch isn't worth a finding."""


class Sighting(NamedTuple):
    observation: Observation
    verification: Verification


class Watch:
    def __init__(self, engine: Engine, checked: list[Path], command: list[str], *, has_gpu: bool) -> None:
        self._command, self._has_gpu = tuple(command), has_gpu
        self._paths = {os.path.realpath(each): each for each in checked}
        wanted = engine.observed_kinds(checked)
        self.kinds = [name for kind, name in _KINDS.items() if kind in wanted]
        self.wraps: list[Wrap] = []
        self._clocks: list[Location] = []
        for path in checked if TIMERS in self.kinds and has_gpu else ():
            on_large_stack(lambda: self._add_hooks(engine, path))  # noqa: B023  it is called at once

    def _add_hooks(self, engine: Engine, path: Path) -> None:
        from torchlint.analysis.timing.observed import watchable

        file = None if is_notebook(path) else engine.project_of(path).file(path)
        if file is None:
            return
        found = watchable(file)
        self.wraps += (Wrap(each.location, f"{HOOKS_NAME}.later(", ")") for each in found.minuends)
        for sites, closing in ((found.clocks, ")"), (found.helpers, ", True)")):
            for each in sites:
                self.wraps.append(Wrap(each.location, f"{HOOKS_NAME}.clock({len(self._clocks)}, ", closing))
                self._clocks.append(each.location)

    def sightings(self, run: Run) -> Iterator[Sighting]:
        for record in _own_records(run):
            result = judge(record, "command", run) if "probe" not in record and _is_judged(record) else None
            if result is not None and _is_upheld(result) and (seen := self._observation(record, result)):
                yield Sighting(seen, replace(result, series=[]))

    def _observation(self, record: Record, result: Verification) -> Observation | None:
        if record["kind"] == "loop":
            site = self._row(record["site"])
            return site and slow_loader(site, record, result, self._command)
        if record["kind"] == "interval":
            start, stop = self._clocks[record["start"]], self._clocks[record["stop"]]
            use = self._row(record["use"]) if record["use"] else None
            return EarlyStop(use or Row(stop.path, stop.span.start.row), start, stop)
        move, (path, row) = self._row(record["move"]), record["origin"]
        loader = self._row(record["origin"]) or Row(Path(path), row)
        is_from_collate = record["kind"] == "collate"
        return move and GpuBatches(move, loader, is_from_collate, bool(record["workers"]), record["pinned"])

    def _row(self, place: tuple[str, int]) -> Row | None:
        """Only in the files that are checked."""
        return Row(self._paths[place[0]], place[1]) if place[0] in self._paths else None

    def has_figures(self, run: Run) -> bool:
        """Whether a loop or a timer was measured."""
        records = _own_records(run)
        steps = (steps_as_written(each) for each in records if each["kind"] == "loop")
        timers = (judge(each, "command", run) for each in records if each["kind"] == "interval" and _is_judged(each))
        return any(each and len(each["steps"]) >= FEWEST_TO_CLEAR for each in steps) or any(timers)

    def account(self, run: Run, unreached: int) -> str:
        """What was watched and gave no finding, and what wasn't seen."""
        loops = [each for each in _own_records(run) if each["kind"] == "loop"]
        timers = [each for each in _own_records(run) if each["kind"] == "interval" and _is_judged(each)]
        timed = [(loop, figures) for loop in loops if (figures := steps_as_written(loop))]
        parts = []
        if timed:
            loop, figures = max(timed, key=lambda each: each[0]["drawn"])
            pace = f" of {milliseconds(statistics.median(figures['steps']))}" * (len(loop["phases"]) < 2)
            parts.append(f"watched {loop['drawn']:,} steps{pace}")
        verdicts = [judge(each, "command", run) for each in timers]
        fine_timers = len({(r["start"], r["stop"]) for r, v in zip(timers, verdicts, strict=True) if _is_fine(v)})
        judged = loops if SLOW_LOADERS in self.kinds else []
        doubts = list(dict.fromkeys(filter(None, (self._doubt(each, run) for each in judged))))
        fine_loaders = sum(self._doubt(each, run) is None and not _is_slow(each, run) for each in judged)
        fine = [_counted(count, noun) for count, noun in ((fine_timers, "timer"), (fine_loaders, "loader")) if count]
        if fine:
            has_ranks = any(each.get("ranks", 1) > 1 for each in run.records.values())
            where = " on rank 0, and the other ranks weren't measured" if has_ranks else ""
            parts.append(f"{' and '.join(fine)} {'is' if fine_timers + fine_loaders == 1 else 'are'} fine{where}")
        parts += doubts[:_MOST_DOUBTS]
        parts += [f"{len(doubts) - _MOST_DOUBTS} more loaders are in doubt"] * (len(doubts) > _MOST_DOUBTS)
        parts += self._absences(run, has_loader=bool(loops), has_timer=bool(timers))
        parts += [f"{_counted(unreached, 'finding')} {'was' if unreached == 1 else 'were'} not reached"] * bool(
            unreached
        )
        text = "; ".join(parts)
        return text and f"{text[0].upper()}{text[1:]}."

    def _absences(self, run: Run, *, has_loader: bool, has_timer: bool) -> Iterator[str]:
        has_loader |= any("trials" in each for each in run.records.values())
        absent = ["loader"] * (SLOW_LOADERS in self.kinds and not has_loader)
        absent += ["timer"] * (TIMERS in self.kinds and self._has_gpu and not has_timer)
        if absent:
            yield f"no {' and no '.join(absent)} of the project ran"
        if TIMERS in self.kinds and not self._has_gpu:
            yield "timers weren't watched, as there is no CUDA device"

    def _doubt(self, loop: Record, run: Run) -> str | None:
        """Why a loader that gave no finding can't be called fine."""
        name = f"the loader at {shown_path(Path(loop['site'][0]))}:{loop['site'][1]}"
        figures = steps_as_written(loop)
        if _is_slow(loop, run):
            return None if "probe" in loop or self._row(loop["site"]) else f"{name} is slow, but its file isn't checked"
        if any(each.get("origin") == loop["site"] for each in run.records.values()) and figures is None:
            return ""  # it crashed, which is a finding
        if figures is None or len(figures["steps"]) < FEWEST_TO_CLEAR:
            return f"{name} gave too few batches to tell"
        if figures["idle_share"] < NOTICEABLE_IDLING:
            return None
        result = judge(loop, "command", run)
        is_capped = loop.get("is_cut_short") is False and len(loop["phases"]) == 1
        cause = "it has a worker for each core" if is_capped else "the run ended before more workers were tried"
        cause = "more workers didn't help" if len(loop["phases"]) > 1 else cause
        cause = loop.get("obstacle") or (result and result.reason) or cause
        return f"{figures['idle_share']:.0%} of each step waits for {name}, but {cause}"


def slow_loader(site: Row, loop: Record, result: Verification, command: tuple[str, ...]) -> SlowLoader:
    """`loop` is empty where only the loader was timed."""
    assert result.workers is not None
    return SlowLoader(
        site,
        loop.get("callee", ""),
        loop.get("library"),
        result.trials[0].workers,
        result.workers,
        result.steps.idle_share if result.steps else None,
        bool(loop.get("used_gpu")),
        command,
    )


def _own_records(run: Run) -> list[Record]:
    return [record for name, record in run.records.items() if not name.isdecimal()]


def _is_judged(record: Record) -> bool:
    """One start that is read against again and again is an "elapsed so far" log."""
    return not record.get("is_cumulative") and not (record.get("stops_a_meter") and len(record["corrected"]) == 1)


def _is_upheld(result: Verification) -> bool:
    is_slight = result.kind == "interval" and (result.ratio or 0) < _CLEARLY_LONGER
    return result.verdict == CRASHES or (result.verdict == CONFIRMED and not is_slight)


def _is_fine(result: Verification | None) -> bool:
    return result is not None and not _is_upheld(result)


def _is_slow(loop: Record, run: Run) -> bool:
    result = judge(loop, "command", run)
    return result is not None and _is_upheld(result)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
