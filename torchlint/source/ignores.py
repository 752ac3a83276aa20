"""What git ignores: `.gitignore` files, `info/exclude` and the user's own list, except for what is tracked.

`git ls-files` would walk every data folder, and a project may be no repository.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Container
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

_CLASSES = {"digit": "0-9", "lower": "a-z", "upper": "A-Z", "alpha": "a-zA-Z", "alnum": "a-zA-Z0-9"}
_TOKEN = r"\\.|\[[!^]?.[^]]*\]|[^/]"


class _Rule(NamedTuple):
    folder: str
    """With a separator at its end."""
    pattern: re.Pattern[bytes]
    """Git matches bytes."""
    ignores: bool
    is_for_folders: bool


class _Repository:
    def __init__(self, root: str) -> None:
        self.root = root

    def _git(self, *arguments: str) -> str:
        """Nothing, where git is absent or refuses. The repository's own settings must not make it run a program."""
        import subprocess

        command = ["git", "-c", "core.fsmonitor=false", f"--git-dir={os.path.join(self.root, '.git')}", *arguments]
        environment = {name: value for name, value in os.environ.items() if name != "GIT_WORK_TREE"}
        with contextlib.suppress(OSError):
            done = subprocess.run(
                command, cwd=self.root, env=environment, stdin=subprocess.DEVNULL, capture_output=True
            )
            return os.fsdecode(done.stdout)
        return ""

    @cached_property
    def rules(self) -> tuple[_Rule, ...]:
        home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        own = self._git("config", "--path", "core.excludesFile").strip() or os.path.join(home, "git", "ignore")
        shared = ".git/info/exclude"
        if os.path.isfile(os.path.join(self.root, ".git")):  # a work tree or a submodule
            shared = self._git("rev-parse", "--git-path", "info/exclude").strip()
        return tuple(rule for each in (own, shared) for rule in _rules_in(Path(self.root, each), self.root))

    @cached_property
    def tracked(self) -> frozenset[str]:
        """The ignored files that are tracked all the same, and their folders."""
        listed = self._git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard").split("\0")
        paths = (Path(each) for each in listed if each)
        return frozenset(os.path.join(self.root, each) for path in paths for each in (path, *path.parents))


class Ignores(NamedTuple):
    rules: tuple[_Rule, ...] = ()
    """The last that matches decides."""
    repository: _Repository | None = None
    is_in_ignored_folder: bool = False

    @classmethod
    def above(cls, top: Path) -> Ignores:
        """Those that apply to `top` from its repository. A folder that was named is never itself ignored."""
        root = next((each for each in (top, *top.parents) if (each / ".git").exists()), top)
        found = cls()
        for folder in reversed([each for each in top.parents if each.is_relative_to(root)]):
            found = found.within(str(folder), (".gitignore", ".git") if folder == root else (".gitignore",))
            if found.match(str(folder / top.relative_to(folder).parts[0]), is_folder=True):
                return cls()
        return found

    def within(self, folder: str, names: Container[str]) -> Ignores:
        found = self
        if ".git" in names:
            repository = _Repository(folder)
            found = Ignores(repository.rules, repository)
        if ".gitignore" in names:
            found = found._replace(rules=found.rules + _rules_in(Path(folder, ".gitignore"), folder))
        return found

    def for_everything(self) -> Ignores:
        return self._replace(is_in_ignored_folder=True)

    def match(self, path: str, *, is_folder: bool) -> bool:
        """Of the path itself. What a pattern says of a folder above it was settled there."""
        for folder, pattern, ignores, is_for_folders in () if self.is_in_ignored_folder else reversed(self.rules):
            if (is_folder or not is_for_folders) and pattern.match(
                os.fsencode(path[len(folder) :].replace(os.sep, "/"))
            ):
                return ignores
        return self.is_in_ignored_folder

    def is_tracked(self, path: str) -> bool:
        return self.repository is not None and path in self.repository.tracked


def _rules_in(file: Path, folder: str) -> tuple[_Rule, ...]:
    try:
        lines = file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else []
    except OSError:
        return ()
    rules = (_rule(line, os.path.join(folder, "")) for line in lines if line.strip() and not line.startswith("#"))
    return tuple(filter(None, rules))


def _rule(line: str, folder: str) -> _Rule | None:
    """pathspec also matches everything below a match, and then `!*/` would bring every file back."""
    line = re.sub(r"\[:(\w+):\]", lambda each: _CLASSES.get(each[1], each[0]), re.sub(r"(?<!\\) +$", "", line))
    glob = line.removeprefix("!").removesuffix("/")
    *folders, name = re.findall(rf"(?:{_TOKEN})+", glob if "/" in glob else f"**/{glob}") or [""]
    parts = ["(?:.+/)?" if each == "**" else f"{_translated(each)}/" for each in folders]
    try:
        pattern = re.compile("".join([*parts, ".+" if name == "**" else _translated(name), r"\Z"]).encode(), re.DOTALL)
    except re.error:  # git skips a malformed pattern
        return None
    return _Rule(folder, pattern, not line.startswith("!"), line.endswith("/"))


def _translated(name: str) -> str:
    def part(token: re.Match[str]) -> str:
        text = token[0]
        if text[0] == "[":
            members = re.sub(r"^!", "^", re.sub(r"[\[&~|]", r"\\\g<0>", text[1:-1]))
            return f"(?!/)[{members}]" if members else "(?!)"
        return "[^/]*" if text == "*" else "[^/]" if text == "?" else re.escape(text[-1])

    return re.sub(_TOKEN, part, re.sub(r"(?<!\\)\*+", "*", name))
