"""A project's files as the analyses see them. Needs no libcst."""

from __future__ import annotations

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from torchlint.analysis import limits
from torchlint.libraries.registry import Vocabulary, known
from torchlint.project.imports import ImportGraph
from torchlint.source.file import SourceError, SourceFile
from torchlint.source.outline import Outline, import_lines
from torchlint.source.reading import read_source
from torchlint.source.tuning import import_libcst

if TYPE_CHECKING:
    from torchlint.analysis.queries import Queries
    from torchlint.analysis.semantic.scopes import ModuleScope
    from torchlint.source.tree import Spare

_BYTES_LIKE_A_PARSED_LINE = 400
_KEPT_BYTES_LIKE_A_PARSED_LINE = 750
"""A file's text, imports and outline stay when its tree is dropped."""
_WORD = re.compile(r"\w+")

T = TypeVar("T")


class Reach(IntEnum):
    """Which files some data was worked out from, and so which edits it outlasts."""

    OWN = 0
    IMPORTS = 1
    """The file, and those that it imports, directly or not."""
    PROJECT = 2


_Kept = tuple[dict[Hashable, Any], ...]
"""A table for each reach."""


def _once(table: dict[Hashable, Any], key: Hashable, compute: Callable[[], T]) -> T:
    if key not in table:
        table[key] = compute()
    found: T = table[key]
    return found


class File:
    """One file of a project. Each view of it is made when first needed."""

    def __init__(self, project: Project, source: SourceFile) -> None:
        self.project = project
        self.source = source
        self.path = source.path
        self._memo: dict[Hashable, Any] = {}
        self._kept = project.kept.setdefault((source.path, hash(source.raw)), tuple({} for _ in Reach))
        self.evaluators: list[Queries] = []
        self.held_lines = 0
        self.hold(len(source.raw) // _BYTES_LIKE_A_PARSED_LINE)

    def hold(self, lines: int) -> None:
        self.held_lines += lines
        self.project.held_lines += lines

    def drop_answers(self) -> None:
        self._memo.clear()
        while self.evaluators:
            self.evaluators.pop().close()

    def close(self) -> None:
        """No answer about any file may still be held, since it may refer to this one's tree."""
        self.hold(-self.held_lines)
        if "scope" in vars(self):
            vars(self).pop("scope").close()

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        return _once(self._memo, key, compute)

    def keep(self, key: Hashable, compute: Callable[[], T], reach: Reach = Reach.PROJECT) -> T:
        """Like `remember`, for plain data, which outlasts the syntax trees."""
        return _once(self._kept[reach], key, compute)

    @cached_property
    def outline(self) -> Outline:
        return self.keep("outline", lambda: self.project.cache.outline(self.source), Reach.OWN)

    @cached_property
    def scope(self) -> ModuleScope:
        """Raises SourceError if the file doesn't parse."""
        import_libcst()
        from torchlint.analysis.semantic.scopes import ModuleScope

        return ModuleScope(self)

    @cached_property
    def parses(self) -> bool:
        try:
            self.scope  # noqa: B018
        except SourceError:
            return False
        return True

    @cached_property
    def imported_packages(self) -> frozenset[str]:
        return frozenset(each.module.partition(".")[0] for each in self.outline.imports)

    @cached_property
    def words(self) -> Counter[str]:
        """How often its code uses each name, other than to import it."""
        code = self.source.code
        return Counter(_WORD.findall(code)) - Counter(_WORD.findall(" ".join(import_lines(code))))

    @cached_property
    def used_packages(self) -> frozenset[str]:
        used = (each for each in self.outline.imports if each.name == "*" or each.alias in self.words)
        return frozenset(each.module.partition(".")[0] for each in used)

    def spellings(self, dotted_names: Iterable[str]) -> set[str]:
        """The last part of each name, and what this file imports it as."""
        names = {name.rpartition(".")[2] for name in dotted_names}
        return names and names | {each.alias for each in self.outline.imports if each.name in names}

    @property
    def is_fragment(self) -> bool:
        """Pasted code with no imports, whose variables the rest of the program may read."""
        return not self.used_packages


class Project(ImportGraph):
    def __init__(
        self,
        root: Path,
        source_folders: Sequence[Path] = (),
        vocabulary: Vocabulary | None = None,
        *,
        use_triggers: bool = True,
        cache_folder: Path | None = None,
    ) -> None:
        installed = known.packages | sys.stdlib_module_names
        super().__init__(root, source_folders, known.never_shadowed, installed, cache_folder)
        self.vocabulary = vocabulary or Vocabulary()
        self.taught = self.vocabulary.as_library()
        self.use_triggers = use_triggers
        """Whether text may be searched to skip work. The findings are the same without."""
        self.held_lines = 0
        """How much has been parsed, which is what takes the memory."""
        self.most_lines_for_a_file = 0
        self.kept: dict[tuple[Path, int], _Kept] = {}
        self._kept_of_all: dict[Hashable, Any] = {}
        self.spare_trees: dict[Path, Spare] = {}
        """Of an edited file's earlier text, until the new one is parsed."""
        self._files: dict[Path, File | None] = {}
        """The most recently used comes last."""

    def add(self, source: SourceFile) -> File:
        """The project's file for `source`, which replaces what is on disk."""
        held = self._files.get(source.path)
        if held is None or held.source.raw != source.raw:
            if held is not None:
                self.drop_answers()
                held.close()
            held = self._files[source.path] = File(self, source)
        return held

    def keep(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Plain data about all the files, until one is edited."""
        return _once(self._kept_of_all, key, compute)

    def refresh(self, path: Path) -> None:
        self.drop_answers()
        self._kept_of_all.clear()
        if stale := self._files.pop(path, None):
            if "scope" in vars(stale):
                self.spare_trees = {path: stale.scope.tree.parsed}
            stale.close()
        affected = None if self.read_again(path) else self._kept_importers(path)
        for key, kept in list(self.kept.items()):
            kept[Reach.PROJECT].clear()
            if affected is None or key[0] in affected:
                kept[Reach.IMPORTS].clear()
            if key[0] == path:
                del self.kept[key]

    def _kept_importers(self, path: Path) -> set[Path]:
        """With the path itself. By their outlines, which also show the imports that a scan misses."""
        importers = defaultdict(list)
        for (each, _), kept in self.kept.items():
            if (found := kept[Reach.OWN].get("outline")) and kept[Reach.IMPORTS]:
                looked_into = (self.star_closure(target) for target in self.targets(each, found.imports))
                for target in set().union(*looked_into):
                    importers[target].append(each)
        reached = [path]
        for each in reached:
            reached += importers.pop(each, ())
        return set(reached)

    def note_use(self, file: File) -> None:
        if self._files.get(file.path) is file:
            self._files[file.path] = self._files.pop(file.path)

    def drop_answers(self) -> None:
        for file in filter(None, self._files.values()):
            file.drop_answers()

    @property
    def room_for_lines(self) -> int:
        """A large project's texts leave less room for trees. What one file needed, its neighbours mostly do too."""
        left = limits.HELD_LINES - self.bytes_read // _KEPT_BYTES_LIKE_A_PARSED_LINE
        return max(left, limits.HELD_LINES // 3, 2 * self.most_lines_for_a_file)

    def trim(self, lines: int) -> None:
        """Between two checks, close the files that were used longest ago, until no more than this much is held."""
        self.drop_answers()
        while self._files and (self.held_lines > lines or not lines):
            if oldest := self._files.pop(next(iter(self._files))):
                oldest.close()

    def file(self, path: Path) -> File | None:
        """None if the file can't be read or outlined, which only makes its names unknown."""
        if path not in self._files:
            try:
                file = File(self, read_source(path))
                file.outline  # noqa: B018
                self._files[path] = file
            except SourceError:
                self._files[path] = None
        return self._files[path]

    def scope(self, path: Path) -> ModuleScope | None:
        file = self.file(path)
        return file.scope if file is not None and file.parses else None

    def paths_read(self) -> list[Path]:
        return [*self._files, *super().paths_read()]

    def text(self, path: Path) -> str:
        file = self._files.get(path)
        return file.source.code if file else super().text(path)
