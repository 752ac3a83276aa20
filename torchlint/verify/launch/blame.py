"""Telling what the sandbox did to a job, and how to open it. The job's output is searched here, but never quoted."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator

from torchlint.verify.runtime.sandbox.denials import Denial, Denied
from torchlint.verify.runtime.sandbox.overlay import Overlay
from torchlint.verify.runtime.sandbox.permissions import is_within

_MOST_OF_A_KIND = 2
_DENIED = re.compile(r"Permission denied|os error 13\b")
_ABSENT = re.compile(r"No such file or directory|os error 2\b|non-existent directory|Directory nonexistent")
_QUOTED = re.compile(r"""['"<\u2018]([^'"<>\u2018\u2019]+)['">\u2019]""")
_IN_SHELL = re.compile(r"^[^:]+: (?:line \d+: |\d+: )?(?:cannot create )?([^:]+): Permission denied")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\b")
_HUB_IS_OFFLINE = re.compile(r"OfflineModeIsEnabled|LocalEntryNotFoundError|HF_HUB_OFFLINE|[Oo]ffline mode")
OFFLINE = (
    "with the network closed, it can load only what is already in the Hugging Face cache; "
    "download the rest first, or pass `--verify-allow-network all`"
)
HANDED_ON = "if it hands the job to a scheduler or a daemon, start torchlint there instead, as in `srun torchlint ...`"


def shown(path: str) -> str:
    return os.path.relpath(path) if is_within(path, os.getcwd()) else path


def sentence(denial: Denial) -> str:
    target = denial.target
    if denial.kind is Denied.SPACE:
        return (
            "the scratch folder came near half of the free disk; "
            "set `TMPDIR` to a larger one, or let it write for real with `--verify-allow-write`"
        )
    if denial.kind is Denied.PROCESS:
        return f"the sandbox kept it from signalling or changing {target}, outside the job; no option allows that"
    if denial.kind in (Denied.WRITE, Denied.ABSENT):
        advice = _how_to_allow(target, is_folder=denial.is_folder)
        return f"a write to `{shown(target)}` was refused; to let it write there for real, {advice}"
    way = "from" if denial.kind is Denied.VISITOR else "to"
    peers = "" if target.startswith(("/", "@")) else " (a job on several machines needs that for its peers' range)"
    return f"a connection {way} {target} was refused; pass `--verify-allow-network {shlex.quote(target)}`{peers}"


def _how_to_allow(path: str, *, is_folder: bool) -> str:
    """The advice opens as little as it can: a new folder, or else the one file."""
    opened = path if os.path.exists(os.path.dirname(path)) else os.path.dirname(path)
    name = shlex.quote(shown(opened))
    if os.path.exists(opened):
        return f"pass `--verify-allow-write {name}`"
    return (
        f"run `{'mkdir -p' if is_folder or opened != path else 'touch'} {name}` and pass `--verify-allow-write {name}`"
    )


def caused_by_sandbox(denials: list[Denial], overlay: Overlay) -> list[Denial]:
    def is_in_scratch(path: str) -> bool:
        return bool(overlay.mode(path)) and not os.path.lexists(path)

    return [
        each
        for each in denials
        if each.kind is not Denied.ABSENT or is_in_scratch(each.target) or is_in_scratch(os.path.dirname(each.target))
    ]


def writes(denials: list[Denial]) -> list[Denial]:
    return [each for each in denials if each.kind in (Denied.WRITE, Denied.ABSENT)]


def complains_of_a_file(errors: str) -> bool:
    return bool(_DENIED.search(errors) or _ABSENT.search(errors))


def complains_of_being_offline(errors: str) -> bool:
    return bool(_HUB_IS_OFFLINE.search(errors))


def latest(denials: list[Denial]) -> list[str]:
    """The last few of each kind, since a job stops soon after the one that it can't do without."""
    of_kinds = ([each for each in denials if each.kind is kind][-_MOST_OF_A_KIND:] for kind in Denied)
    return [sentence(each) for of_kind in of_kinds for each in of_kind]


def printed_denials(errors: str, working_folder: str, overlay: Overlay) -> Iterator[Denial]:
    """Landlock by itself doesn't tell what it refuses, but the program mostly does."""
    for line in filter(_DENIED.search, errors.splitlines()):
        for name in _QUOTED.findall(line) or ([] if _EXCEPTION.match(line) else _IN_SHELL.findall(line)):
            path = overlay.resolve(os.path.join(working_folder, name))
            if overlay.protects(path) and os.access(path if os.path.exists(path) else os.path.dirname(path), os.W_OK):
                yield Denial(Denied.WRITE, path, line.startswith("mkdir:") or os.path.isdir(path))


def only_in_scratch(overlay: Overlay, traces: str, *, may_guess: bool) -> list[str]:
    """The new files that a job may have failed or hung on: those that its `traces` name, or else the latest."""
    new = overlay.new_paths()
    words = set(re.split(r"""[\s/\\'"`=:;,()<>\[\]\u2018\u2019\0]+""", traces))
    named = [each for each in new if words.issuperset(os.path.basename(each).split())]
    suspects = named or (new if may_guess else [])
    folders = set(map(os.path.dirname, suspects))
    innermost = [each for each in suspects if each not in folders]
    return [
        f"`{shown(path)}` exists only in the scratch folder, where shell commands and most native code don't see it; "
        f"if they need it, {_how_to_allow(path, is_folder=os.path.isdir(overlay.upper(path)))}"
        for path in innermost[-_MOST_OF_A_KIND:]
    ]
