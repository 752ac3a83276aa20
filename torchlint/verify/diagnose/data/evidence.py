"""What the ranks recorded of one loader's data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from torchlint.bad_data import BadData
from torchlint.results import Verdict
from torchlint.verify.diagnose.diagnosis import Caveat, Context, Observed, name_of
from torchlint.verify.diagnose.verdicts import unjudged
from torchlint.verify.recording import Recording
from torchlint.verify.runtime.data.records import Delivery, Detail, WorkerReport
from torchlint.verify.runtime.records import Line

D = TypeVar("D", bound=Detail)


class Evidence:
    def __init__(self, records: list[Delivery], recording: Recording, context: Context) -> None:
        self.records, self.recording, self._context, self._origin = records, recording, context, records[0].origin
        self.loader = context.any_row(self._origin.line)
        self.name = name_of("loader", self.loader)
        latest = {(each.rank, each.epoch, each.worker): each for each in self.details(WorkerReport)}
        crews = defaultdict(list)
        for key in sorted(latest):
            crews[key[:2]].append(latest[key])
        self.crews: list[list[WorkerReport]] = list(crews.values())
        """The workers that were started together."""

    def details(self, kind: type[D]) -> list[D]:
        return [each for each in self.recording.details if isinstance(each, kind) and each.key == self.records[0].key]

    def found(
        self, kind: Callable[..., BadData], line: Line | None, reason: str, samples: int, /, **fields: Any
    ) -> Observed | Caveat:
        site = self._context.row(line) or self._context.row(self._origin.line)
        if site is None:
            return self.caveat(f"{self.name} delivers wrong data, but its file isn't checked: {reason}")
        result = unjudged(self.records[0], self.recording)
        result = replace(result, verdict=Verdict.CONFIRMED, reason=reason, checked=samples)
        return Observed(kind(site, loader=self.loader, callee=self._origin.callee, **fields), result)

    def caveat(self, text: str) -> Caveat:
        return Caveat(text, ("loader", self.loader))
