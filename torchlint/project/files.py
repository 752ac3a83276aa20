"""The files around the one being checked, and which of them an import means. Needs no libcst."""

from __future__ import annotations

import gc
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from torchlint.knowledge.libraries import NEVER_SHADOWED
from torchlint.knowledge.vocabulary import Vocabulary
from torchlint.source.discovery import python_files
from torchlint.source.file import SourceError, SourceFile
from torchlint.source.outline import Import, Outline, import_lines, outline, scan_imports
from torchlint.source.reading import read_bytes, read_source

if TYPE_CHECKING:
    from torchlint.analysis.semantic.scopes import ModuleScope

_PATH_EDIT = re.compile(r"path(?:\.(?:insert|append|extend)\(|\s*\+=|\[:0\])|sys\.path\b|addsitedir")
_STRING = re.compile(r"""["']([\w./ -]+)["']""")

MOST_HELD_LINES = 70_000
_BYTES_LIKE_A_PARSED_LINE = 400

T = TypeVar("T")


class File:
    """One file of a project. Each view of it is made when first needed."""

    def __init__(self, project: Project, source: SourceFile) -> None:
        self.project = project
        self.source = source
        self.path = source.path
        self._memo: dict[Hashable, Any] = {}
        self._kept = project.kept.setdefault((source.path, hash(source.raw)), {})
        project.held_lines += len(source.raw) // _BYTES_LIKE_A_PARSED_LINE

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._memo:
            self._memo[key] = compute()
        found: T = self._memo[key]
        return found

    def keep(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Like `remember`, for plain data, which outlasts the syntax trees."""
        if key not in self._kept:
            self._kept[key] = compute()
        found: T = self._kept[key]
        return found

    @cached_property
    def outline(self) -> Outline:
        return self.keep("outline", lambda: outline(self.source))

    @cached_property
    def scope(self) -> ModuleScope:
        """Raises SourceError if the file doesn't parse."""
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

    def spellings(self, dotted_names: Iterable[str]) -> set[str]:
        """The last part of each name, and what this file imports it as."""
        names = {name.rpartition(".")[2] for name in dotted_names}
        return names and names | {each.alias for each in self.outline.imports if each.name in names}

    @property
    def is_fragment(self) -> bool:
        """Pasted code with no imports, whose variables the rest of the program may read."""
        return not self.outline.imports


class Project:
    def __init__(self, root: Path, source_folders: Sequence[Path] = (), vocabulary: Vocabulary | None = None) -> None:
        self.root = root
        self.source_folders = source_folders
        """Where else imports are looked for."""
        self.vocabulary = vocabulary or Vocabulary()
        self.held_lines = 0
        """How much has been parsed, which is what takes the memory."""
        self.kept: dict[tuple[Path, int], dict[Hashable, Any]] = {}
        self._files: dict[Path, File | None] = {}
        self._resolved: dict[tuple[Path, str], Path | None] = {}
        self._modules: dict[Path, Path | None] = {}
        self._import_roots: dict[Path, list[Path]] = {}
        self._imports: dict[Path, frozenset[Path]] = {}
        self._closures: dict[Path, set[Path]] = {}
        self._importers: dict[Path, list[Path]] = {}
        self._imported_by: dict[Path, set[Path]] = {}
        self._star_closures: dict[Path, dict[Path, bytes]] = {}
        self._read: dict[Path, bytes] = {}
        self._scans: dict[Path, list[Import]] = {}
        self._mentions: dict[str, list[Path]] = {}

    def add(self, source: SourceFile) -> File:
        """The project's file for `source`, which replaces what is on disk."""
        if self.held_lines > MOST_HELD_LINES:
            self._release()
        known = self._files.get(source.path)
        if known is None or known.source.raw != source.raw:
            known = self._files[source.path] = File(self, source)
        return known

    def _release(self) -> None:
        """Syntax trees refer to each other across files, so they can only go all at once, between two checks."""
        self._files, self.held_lines = {}, 0
        gc.collect()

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

    @cached_property
    def contents(self) -> dict[Path, bytes]:
        found = {}
        for path in python_files(self.root, skip_data=True):
            if path.suffix == ".py":
                found[path] = self._bytes(path)
        return found

    def mentioning(self, word: str) -> list[Path]:
        if word not in self._mentions:
            wanted = word.encode()
            self._mentions[word] = [path for path, content in self.contents.items() if wanted in content]
        return self._mentions[word]

    def importers_mentioning(self, path: Path, word: str) -> Iterator[Path]:
        importers, wanted = self.importers(path), word.encode()
        if len(importers) > len(self.contents) // 3:  # then the whole project's answer is worth keeping
            return filter(set(self.mentioning(word)).__contains__, importers)
        return (each for each in importers if wanted in self.contents[each])

    def resolve(self, importer: Path, module: str) -> Path | None:
        """The file, or the folder without `__init__.py`, that `module` means in `importer`."""
        key = (importer, module)
        if key not in self._resolved:
            self._resolved[key] = next((p for p in self._candidates(importer, module) if p != importer), None)
        return self._resolved[key]

    def submodule(self, package: Path, name: str) -> Path | None:
        if package.name == "__init__.py":
            return self._module_at(package.parent / name)
        return None if package.suffix == ".py" else self._module_at(package / name)

    def imports_of(self, path: Path) -> frozenset[Path]:
        """The project files that `path` imports directly."""
        if path not in self._imports:
            imports = self._scanned_imports(path)
            self._imports[path] = frozenset(p for each in imports for p in self._import_targets(path, each))
        return self._imports[path]

    def star_closure(self, path: Path) -> dict[Path, bytes]:
        """`path` and the files whose names it takes over with `import *`, each with its content."""
        if path not in self._star_closures:
            found, pending = {}, [path]
            while pending:
                each = pending.pop()
                if each not in found and each.suffix == ".py":
                    found[each] = self._bytes(each)
                    pending += self.star_targets(each)
            self._star_closures[path] = found
        return self._star_closures[path]

    def star_targets(self, path: Path) -> list[Path]:
        """The last import first, since it wins."""
        stars = [each.module for each in self._scanned_imports(path) if each.name == "*"]
        return [target for module in reversed(stars) if (target := self.resolve(path, module))]

    def may_offer(self, path: Path, name: str) -> bool:
        wanted = name.encode()
        return any(wanted in content for content in self.star_closure(path).values())

    def import_closure(self, path: Path) -> set[Path]:
        """`path`, and every project file that importing it brings in."""
        if path not in self._closures:
            found, pending = {path}, [path]
            while pending:
                new = self.imports_of(pending.pop()) - found
                found |= new
                pending += new
            self._closures[path] = found
        return self._closures[path]

    def importers(self, path: Path) -> list[Path]:
        """The files that import `path`, directly or not, the nearest first."""
        if path not in self._importers:
            found, pending = {path}, [path]
            while pending:
                new = self._direct_importers(pending.pop()) - found
                found |= new
                pending += new
            self._importers[path] = sorted(found - {path}, key=lambda other: (-_shared_depth(path, other), other.parts))
        return self._importers[path]

    def _direct_importers(self, path: Path) -> set[Path]:
        if path not in self._imported_by:
            word = path.parent.name if path.name == "__init__.py" else path.stem
            candidates = self._import_words.get(word, set())
            if path.name == "__init__.py":
                candidates = candidates | {
                    each for each in self._import_words.get(".", ()) if str(each).startswith(str(path.parent))
                }
            self._imported_by[path] = {each for each in candidates if path in self.imports_of(each)}
        return self._imported_by[path]

    @cached_property
    def _import_words(self) -> dict[str, set[Path]]:
        """The files whose imports hold each word, and under `.` those that import from a package above them."""
        found: dict[str, set[Path]] = defaultdict(set)
        for path, content in self.contents.items():
            text = " ".join(import_lines(content.decode("utf-8", "replace")))
            for word in {*re.findall(r"\w+", text), *["."] * (". import" in text)}:
                found[word].add(path)
        return found

    def _import_targets(self, importer: Path, statement: Import) -> Iterator[Path]:
        if module := self.resolve(importer, statement.module):
            below = self.submodule(module, statement.name) if statement.name else None
            yield from (path for path in (module, below) if path is not None and path.suffix == ".py")

    def _bytes(self, path: Path) -> bytes:
        if path not in self._read:
            self._read[path] = _bytes_or_nothing(path)
        return self._read[path]

    def _text(self, path: Path) -> str:
        file = self._files.get(path)
        return file.source.text if file else self._bytes(path).decode("utf-8-sig", "replace")

    def _scanned_imports(self, path: Path) -> list[Import]:
        if path not in self._scans:
            self._scans[path] = scan_imports(self._text(path))
        return self._scans[path]

    def _candidates(self, importer: Path, module: str) -> Iterator[Path]:
        name = module.lstrip(".")
        parts = name.split(".") if name else []
        if level := len(module) - len(name):
            roots = list(importer.parents[level - 1 : level])
        elif not parts or parts[0] in NEVER_SHADOWED:
            return
        elif parts[0] in sys.stdlib_module_names:
            is_script = not (importer.parent / "__init__.py").exists()
            roots = [importer.parent] if is_script else []
        else:
            roots = self._roots_for(importer)
        found = [path for root in roots if (path := self._module_at(root.joinpath(*parts)))]
        # As in Python, a folder without `__init__.py` is only the last resort.
        yield from sorted(found, key=lambda path: path.suffix != ".py")

    def _module_at(self, stem: Path) -> Path | None:
        if stem not in self._modules:
            self._modules[stem] = _module_at(stem)
        return self._modules[stem]

    def _roots_for(self, importer: Path) -> list[Path]:
        """The script's own folder, what it adds to `sys.path`, then each folder up to the root, and `src/`."""
        if importer not in self._import_roots:
            above = [folder for folder in importer.parents if folder.is_relative_to(self.root)] or [importer.parent]
            if (above[-1] / "__init__.py").exists():
                above.append(above[-1].parent)
            added = [
                (folder / fragment).resolve()
                for fragment in self._path_fragments(importer)
                for folder in above
                if (folder / fragment).is_dir()
            ]
            roots = [above[0], *added, *self.source_folders, *above[1:], self.root / "src"]
            self._import_roots[importer] = list(dict.fromkeys(roots))
        return self._import_roots[importer]

    def _path_fragments(self, importer: Path) -> Iterator[str]:
        """Folders that may be added to `sys.path`, by the file or by a sibling that it imports for that."""
        text = self._text(importer)
        siblings = (importer.with_name(f"{name}.py") for name in re.findall(r"^import (\w+)", text, re.MULTILINE))
        for editor in (text, *(self._text(path) for path in siblings if self._module_at(path.with_suffix("")))):
            if not _PATH_EDIT.search(editor):
                continue
            for line in editor.split("\n"):
                if re.search(r"path|dir|root|__file__", line, re.IGNORECASE) and len(line) < 200:
                    parts = [part.strip("/") for part in _STRING.findall(line)]
                    if parts and (_PATH_EDIT.search(line) or not line[0].isspace()):
                        yield "/".join(part for part in parts if part) or "."


def find_root(path: Path, working_folder: Path, settings_folder: Path | None = None) -> Path:
    """The nearest folder with settings or `.git`, else the working folder, else the path's top package or folder."""
    for folder in path.parents:
        if folder == settings_folder or (folder / ".git").exists():
            return folder
    if path.is_relative_to(working_folder) and working_folder.parent != working_folder:
        return working_folder
    folder = path.parent
    while (folder / "__init__.py").exists() and (folder.parent / "__init__.py").exists() and folder.parent != folder:
        folder = folder.parent
    return folder


def _shared_depth(one: Path, other: Path) -> int:
    return next((at for at, (a, b) in enumerate(zip(one.parts, other.parts, strict=False)) if a != b), 0)


def _module_at(stem: Path) -> Path | None:
    try:
        for candidate in (stem / "__init__.py", Path(f"{stem}.py")):
            if candidate.is_file():
                return candidate
        return stem if stem.is_dir() and any(stem.glob("*.py")) else None
    except OSError:
        return None


def _bytes_or_nothing(path: Path) -> bytes:
    try:
        return read_bytes(path)
    except SourceError:
        return b""
