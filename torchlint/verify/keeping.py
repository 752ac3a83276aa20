"""The files that the user asked to keep of a run."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator

from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.places import shown_position
from torchlint.verify.launch.outcome import Run
from torchlint.verify.launch.saving import save_script
from torchlint.verify.plan.commands import shown_command
from torchlint.verify.plan.planner import Options
from torchlint.verify.plan.targets import Attempt
from torchlint.verify.runtime.plan import Plan
from torchlint.verify.runtime.step.ledger import Ledger
from torchlint.verify.runtime.storing import dumps


def keep(options: Options, attempt: Attempt, plan: Plan, run: Run) -> Iterator[str]:
    """Write them, and say where each is."""
    probed = [each for each in attempt.targets if each.number in plan.wanted]
    tried = {each.probe for ledger in run.of(Ledger) for each in ledger.outcomes}
    try:
        if options.is_verbose:
            with tempfile.NamedTemporaryFile("w", prefix="torchlint-recording-", suffix=".json", delete=False) as file:
                file.write(dumps(run.recording))
            yield f"the recording is kept in {file.name}"
        if options.snippets and (first := next((each for each in probed if each.judged or each.number in tried), None)):
            site, command = first.diagnostic.site, shown_command(options.command)
            stem = (
                f"{os.path.relpath(site.path.with_suffix(''), first.project.root)}_{site.start.row}_{site.start.column}"
            )
            headings = {each.number: _heading(each.diagnostic) for each in probed}
            yield f"saved {save_script(options.snippets, stem, plan, headings, command)}"
    except OSError as error:
        yield f"can't save {error.filename or 'the run'}: {error.strerror}"


def _heading(finding: Diagnostic) -> str:
    return f"{shown_position(finding.site)}: {finding.code} {finding.message}"
