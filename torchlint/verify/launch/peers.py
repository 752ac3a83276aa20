"""Telling the end of a job whose other machines have stopped from a failure of its own."""

from __future__ import annotations

import re

from torchlint.verify.launch.outcome import Run
from torchlint.verify.recording import End
from torchlint.verify.runtime.errors import LOST_PEER

_FAILED_FOR_A_PEER = re.compile(
    rf"with (?:(?:Runtime|Dist\w*)Error: (?:{LOST_PEER.pattern})|DistNetworkError|RendezvousConnectionError)"
)
"""Not a `ConnectionResetError`, which is from the job's own connection."""
_KILLED = re.compile(r"Signal 9 \(SIGKILL\)")
"""As torchrun reports a rank that ran out of memory, which its neighbours lose too."""


def note_desertion(run: Run) -> None:
    """Whichever machine is measured first stops, and its torchlint tells of any failure there."""
    if run.end is End.DESERTED:
        run.ending = "took no more steps, as when another of its machines has stopped"
    elif run.end is End.FAILED and run.lacks_ranks and _has_lost_a_peer(run):
        run.end, run.ending, run.failure = End.DESERTED, "ended when another of its machines stopped", None
    if run.end is End.DESERTED and _FAILED_FOR_A_PEER.search(run.child_error or ""):
        run.child_error = None


def _has_lost_a_peer(run: Run) -> bool:
    """NCCL's watchdog aborts the process, so only the output has its reason."""
    if _KILLED.search(run.errors):
        return False
    if run.failure is None or "SIGABRT" in run.failure.ending:
        return bool(LOST_PEER.search(run.errors))
    return bool(_FAILED_FOR_A_PEER.search(run.failure.ending))
