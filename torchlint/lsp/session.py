"""One engine for as long as the editor runs, kept in step with unsaved text and with the disk."""

from __future__ import annotations

import gc
import os
import stat
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from torchlint.engine.add_ignore import with_comments_as_fixes
from torchlint.engine.baseline import Baseline
from torchlint.engine.checking import Engine
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.fixing import Fixer
from torchlint.engine.outcome import Outcome
from torchlint.engine.selection import is_excluded
from torchlint.engine.settings import Configuration
from torchlint.source.reading import unsaved, unsaved_contents

_CHECKS_FOR_A_COLLECTION = 20

Contents = Mapping[Path, bytes]


class Session:
    """Only one thread may use it."""

    def __init__(self, configuration: Configuration, baseline: Path | None) -> None:
        self._configuration = replace(configuration, file=configuration.file and configuration.file.absolute())
        self._baseline = baseline and baseline.absolute()
        self._checks = 0
        self.reset()

    def work_in(self, folder: Path) -> None:
        """Where a project has no `.git` and no settings, it starts here."""
        self._configuration = replace(self._configuration, workspace=folder)
        self.reset()

    def reset(self) -> None:
        """Forget all that was read."""
        self._configuration = replace(self._configuration, _by_folder={})
        self._engine = Engine(self._configuration)
        self._contents: Contents = {}
        self._stamps: dict[Path, object] = {}
        self._settings_files: set[Path] = set()
        gc.collect()

    def has_changed_on_disk(self) -> bool:
        """Whether some file that was read has. Not every editor says so."""
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())

    def check(self, path: Path, contents: Contents) -> Outcome:
        with unsaved(contents):
            return self._check([path])

    def fixed(self, path: Path, contents: Contents) -> bytes:
        """The content after all its safe fixes."""
        with unsaved(contents):
            fixer = Fixer(self._check, [path], allows_unsafe=False)
            fixer.fix(self._check([path]))
        return fixer.changes[path].after if path in fixer.changes else contents[path]

    def suppressing(self, diagnostic: Diagnostic, contents: Contents) -> Diagnostic:
        with unsaved(contents):
            return with_comments_as_fixes(Outcome([diagnostic])).diagnostics[0]

    def _check(self, paths: list[Path]) -> Outcome:
        (path,), contents = paths, unsaved_contents()
        for each in {*contents, *self._contents}:
            if contents.get(each) != self._contents.get(each):
                self._engine.refresh(each)
        self._contents = contents
        self._note_settings(self._configuration.files_for(path.parent))
        outcome = self._engine.run([] if is_excluded(path, self._configuration) else paths)
        if file := self._baseline or self._configuration.for_folder(path.parent).baseline:
            self._note_settings([file])
            outcome = Baseline.read(file).without_known(outcome)
        self._checks += 1
        read = (self._engine.paths_read() | self._settings_files) - contents.keys()
        self._stamps = {each: self._stamps[each] if each in self._stamps else _stamp(each) for each in read}
        return replace(outcome, diagnostics=[each for each in outcome.diagnostics if each.site.path == path])

    def _note_settings(self, paths: list[Path]) -> None:
        """Before they are read, since mending a broken one must be noticed too."""
        self._stamps |= {each: _stamp(each) for each in paths if each not in self._stamps}
        self._settings_files.update(paths)

    def tidy(self) -> None:
        """The collector is off, since a pass over the syntax trees would hold up an answer. This is for a pause."""
        gc.collect(0 if self._checks % _CHECKS_FOR_A_COLLECTION else 1)


def _stamp(path: Path) -> object:
    """A folder's own time changes whenever an editor or a job writes there."""
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return hash(frozenset(each for each in os.listdir(path) if each.endswith(".py")))
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
