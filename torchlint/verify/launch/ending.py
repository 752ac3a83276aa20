"""What is said of a command's run that measured nothing, or that didn't end well."""

from __future__ import annotations

from torchlint.verify.launch import blame
from torchlint.verify.launch.outcome import Run
from torchlint.verify.recording import End
from torchlint.verify.runtime.sandbox.denials import Denied

NOT_INSTRUMENTED = (
    "no Python process loaded the probes; start Python without `-I`, `-E` or `-S`, "
    "and add to `PYTHONPATH` instead of replacing it"
)


def trouble(title: str, run: Run, *, is_measured: bool) -> str:
    """Empty if there was none. It holds nothing of the job's output."""
    has_ended_well = run.has_ended_well or (is_measured and run.end is End.DESERTED)
    child = [f"one of its processes {run.child_error}"] if run.child_error else []
    if is_measured and has_ended_well:
        return f"one of the processes of {title} {run.child_error}" if child else ""
    parts = [f"{title} {run.ending or 'was stopped'}", *child]
    if has_ended_well and not child and not run.has_asked:
        parts[0] += " before enough steps were seen" if run.imported_torch else " and never imported torch"
    if not run.was_instrumented and run.end is End.FINISHED:
        parts.append(NOT_INSTRUMENTED)
    if run.end is not End.INTERRUPTED:
        parts += run.blame + handing_on(run)
    return "; ".join(parts)


def handing_on(run: Run) -> list[str]:
    """Where the command may be one such as `srun` or `docker`."""
    has_called_out = any(each.kind is Denied.CONNECTION for each in run.denials)
    return [blame.HANDED_ON] if not run.imported_torch and (has_called_out or run.end is End.FINISHED) else []


def faults(run: Run) -> list[str]:
    """A sentence for each hook that was switched off."""
    said = (f"the hook {each.hook.partition(':')[2]} failed with {each.error}" for each in run.faults)
    return [f"internal error: {each}, and was switched off; `--verbose` keeps a recording to report" for each in said]
