"""Joining what a run found and measured with what static analysis found."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from torchlint.account import Account
from torchlint.bad_data import BadData
from torchlint.costs import Cost, HostWork, SmallLaunches, Waits
from torchlint.engine.checking import Engine, distinct
from torchlint.engine.diagnostic import Diagnostic
from torchlint.observations import EarlyStop, Observation, Row
from torchlint.probes import Unmeasurable
from torchlint.results import Verdict, Verification
from torchlint.verify.diagnose.diagnosis import Accounted, Context, Observed
from torchlint.verify.diagnose.slow_loaders import slow_loader
from torchlint.verify.plan.targets import Target
from torchlint.verify.runtime.records import Sweep


def with_verdict(diagnostic: Diagnostic, target: Target | None, context: Context, engine: Engine) -> Diagnostic:
    """A measured count of workers also goes into its help and its fix."""
    if target is None:
        reason = (
            diagnostic.probe.reason
            if isinstance(diagnostic.probe, Unmeasurable)
            else "this finding has nothing to measure"
        )
        return replace(diagnostic, verification=Verification(Verdict.NOT_VERIFIED, reason))
    result, record = target.verification, target.judged and target.judged.record
    diagnostic = replace(diagnostic, verification=result)
    if result.workers is not None and result.clears_finding:
        return replace(diagnostic, help="keep it as it is: workers gain nothing here", fix=None, edits=())
    if result.workers is None or not result.upholds_finding or not isinstance(record, Sweep):
        return diagnostic
    seen = slow_loader(Row(diagnostic.site.path, diagnostic.site.start.row), record, result, context)
    measured = next((each for each in engine.findings_for(seen) if each.site.start == diagnostic.site.start), None)
    if measured is None:
        return diagnostic
    if measured.code != diagnostic.code:  # the command gave it workers
        return replace(measured, verification=result)
    return replace(diagnostic, help=measured.help, fix=measured.fix, edits=measured.edits)


def confirmed(suspects: Iterable[Target]) -> list[Diagnostic]:
    upheld = (each for each in suspects if each.verification.upholds_finding)
    return [replace(each.diagnostic, verification=each.verification) for each in upheld]


def with_observed(static: list[Diagnostic], observed: list[Observed], engine: Engine) -> list[Diagnostic]:
    """What both found appears once. Of two observations at one site, the larger effect does."""
    found = {each.identity: each for each in static}
    for seen, result in sorted(observed, key=lambda each: -(each.verification.ratio or 0)):
        for new in engine.findings_for(seen):
            same = next((each for each in found.values() if _is_the_same(each, new, seen)), None)
            if same is None:
                found[new.identity] = replace(new, verification=result)
            elif same.verification is None or _says_more(result, same.verification):
                # The gain may be that of more lines than static analysis names.
                named = {each.location for each in (same.site, *same.related)}
                more = [each for each in new.related if isinstance(seen, Cost) and each.location not in named]
                found[same.identity] = replace(same, verification=result, related=(*same.related, *more))
    return distinct(found.values())


def _says_more(new: Verification, known: Verification) -> bool:
    if new.checked and not new.steps:  # it was seen in what the job itself got
        return True
    return not known.samples or (new.steps is not None and not (known.steps and known.upholds_finding))


def with_codes(accounted: Accounted, findings: list[Diagnostic]) -> Account:
    """A part that gave no finding, as when it is suppressed, stays in the corrected step."""
    upheld = [
        (each.code, result.steps) for each in findings if (result := each.verification) and result.upholds_finding
    ]
    parts, corrected = [], accounted.least_ms
    for part, gain, steps in accounted.shares:
        own = (code for code, judged in upheld if steps and judged == steps)
        parts.append(replace(part, codes=tuple(dict.fromkeys(own))))
        corrected += 0 if parts[-1].codes else gain
    account, has_findings = accounted.account, any(each.codes for each in parts)
    return replace(account, parts=tuple(parts), corrected_ms=min(corrected, account.step_ms) if has_findings else None)


def _is_the_same(known: Diagnostic, new: Diagnostic, seen: Observation) -> bool:
    """Static analysis reports a timing wrapper where it is applied, and a run at its stopping read."""
    if isinstance(seen, (HostWork, Waits, SmallLaunches)) and known.code.startswith("TL3"):  # it names the cause better
        return known.site.path == seen.site.path and known.site.start.row <= seen.site.row <= known.site.span.end.row
    if known.code != new.code:
        return False
    if isinstance(seen, BadData) and seen.site == seen.loader and not known.is_from_run:  # its cause has no line
        return any(Row(each.path, each.start.row) == seen.loader for each in (known.site, *known.related))
    if isinstance(seen, BadData) and not known.is_from_run and known.site.path == seen.site.path:  # a run knows lines
        return known.site.start.row <= seen.site.row <= known.site.span.end.row
    if isinstance(seen, EarlyStop) and new.site.location == seen.stop and not known.is_from_run:
        is_applied = known.site.path != new.site.path or known.definition != new.definition
        if is_applied and seen.start in (each.location for each in known.related):
            return True
    places = (new.site, *(place for place, _ in new.former_places))
    return any((known.site.path, known.site.start) == (each.path, each.start) for each in places)
