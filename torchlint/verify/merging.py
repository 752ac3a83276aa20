"""Joining what a run found and measured with what reading found."""

from __future__ import annotations

from dataclasses import replace

from torchlint.engine.checking import Engine, distinct
from torchlint.engine.diagnostic import Diagnostic
from torchlint.observations import EarlyStop, Row
from torchlint.verify.runtime.plan import Record
from torchlint.verify.runtime.verdicts import CONFIRMED
from torchlint.verify.watching import Sighting, slow_loader


def advised(diagnostic: Diagnostic, loop: Record, command: list[str], engine: Engine) -> Diagnostic:
    """With the measured worker count in its help and its fix."""
    result = diagnostic.verification
    if result is None or result.workers is None:
        return diagnostic
    if result.clears_finding:
        return replace(diagnostic, help="keep it as it is: workers gain nothing here", fix=None, edits=())
    if result.verdict != CONFIRMED:
        return diagnostic
    seen = slow_loader(Row(diagnostic.site.path, diagnostic.site.start.row), loop, result, tuple(command))
    measured = next((each for each in engine.findings_for(seen) if each.site.start == diagnostic.site.start), None)
    if measured is None:
        return diagnostic
    if measured.code != diagnostic.code:  # the command gave it workers
        return replace(measured, verification=result)
    return replace(diagnostic, help=measured.help, fix=measured.fix, edits=measured.edits)


def with_sightings(read: list[Diagnostic], sightings: list[Sighting], engine: Engine) -> list[Diagnostic]:
    """What both found appears once. Of two sightings at one site, the larger effect does."""
    found = {each.identity: each for each in read}
    for seen, result in sorted(sightings, key=lambda each: -(each.verification.ratio or 0)):
        for new in engine.findings_for(seen):
            same = next((each for each in found.values() if _is_the_same(each, new, seen)), None)
            if same is None:
                found[new.identity] = replace(new, verification=result)
            elif same.verification is None or not same.verification.samples:
                found[same.identity] = replace(same, verification=result)
    return distinct(found.values())


def _is_the_same(known: Diagnostic, new: Diagnostic, seen: object) -> bool:
    """Reading reports a timing wrapper where it is applied, and a run at its stopping read."""
    if known.code != new.code:
        return False
    is_at_a_read = isinstance(seen, EarlyStop) and new.site.location == seen.stop
    if is_at_a_read and isinstance(seen, EarlyStop) and not known.is_from_run:
        is_applied = known.site.path != new.site.path or known.definition != new.definition
        if is_applied and seen.start in (each.location for each in known.related):
            return True
    return known.site.path == new.site.path and known.site.start == new.site.start
