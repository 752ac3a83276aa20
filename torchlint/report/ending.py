"""How each format says that a job wasn't measured, or didn't end well."""

from __future__ import annotations

from torchlint.engine.outcome import Job

CODE, NAME = "TL003", "job-not-measured"
"""Of the entry that keeps a format which is only a list from looking clean. It is no rule."""


def sentence(job: Job | None) -> str:
    """Empty if there was no trouble."""
    if job is None or not job.trouble:
        return ""
    if job.is_unmeasured:
        return f"The job wasn't measured: {job.trouble}."
    return f"{'After what was measured, ' if job.command else 'The run '}{job.trouble}."
