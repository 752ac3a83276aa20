"""What this machine's kernel can hold back, and how that is told."""

from __future__ import annotations

import sys
from typing import NamedTuple

from torchlint.verify.launch.kernel import landlock, seccomp
from torchlint.verify.runtime.sandbox.network import EVERYTHING

NO_CONSENT = "it wasn't run, as this kernel can't keep it from doing harm; pass `--verify-unprotected` to run it anyway"


class Protection(NamedTuple):
    landlock: int
    """Its version, or 0."""
    has_seccomp: bool

    @classmethod
    def of_this_machine(cls) -> Protection:
        return cls(landlock.version(), seccomp.is_available())

    @property
    def gap(self) -> str | None:
        """What isn't held back, as a sentence."""
        if self.has_seccomp:
            unsure = "Without Landlock, shell commands and native code are held back by seccomp alone"
            return None if self.landlock else f"{unsure}, which can miss a write to your files or to another process"
        harms = "reach the network and services, end other processes, and change files' modes and shared memory"
        if self.landlock:
            return f"Without seccomp's notification, shell commands and native code can {harms}"
        return f"Without Landlock and seccomp, shell commands and native code can change or delete your files, {harms}"

    def promise(self, writable: list[str], network: list[str]) -> str:
        text = self.gap or "The kernel keeps its writes, connections and signals inside the job"
        reached = ["the whole network"] if EVERYTHING in network else network
        opened = [f"write to {', '.join(writable)}"] if writable else []
        opened += [f"reach {', '.join(reached)}, where nothing holds it back"] if reached else []
        return f"{text}. You let it {' and '.join(opened)}" if opened else text


def user_agrees(gap: str) -> bool:
    """Only a person at a terminal can."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"{gap}.\nRun your code anyway? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
