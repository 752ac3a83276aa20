"""The files around the one being checked, and which of them an import means."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby, islice
from pathlib import Path

from torchlint.project.configuration import ConfigurationFiles
from torchlint.project.modules import Modules
from torchlint.source.cache import Cache
from torchlint.source.discovery import python_files
from torchlint.source.file import SourceError, is_notebook
from torchlint.source.lexing import has_word, may_bind, without_prose
from torchlint.source.outline import Import
from torchlint.source.reading import read_bytes

_PATH_EDIT = re.compile(r"path(?:\.(?:insert|append|extend)\(|\s*\+=|\[:0\])")
_PLAIN_IMPORT = re.compile(r"\nimport (\w+)")
_DEFINITION = re.compile(rb"def ([^\s(]+)\(")
_STRING = re.compile(r"""["']([\w./ -]+)["']""")


class ImportGraph:
    def __init__(
        self,
        root: Path,
        source_folders: Sequence[Path],
        never_shadowed: Container[str],
        installed: Container[str],
        cache_folder: Path | None,
    ) -> None:
        self.root = root
        self.cache = Cache(cache_folder, root)
        self.source_folders = source_folders
        """Where else imports are looked for."""
        self._never_shadowed = never_shadowed
        self._installed = installed
        """The packages that are known to be libraries."""
        self._resolved: dict[tuple[str, str], Path | None] = {}
        self._modules = Modules()
        self._found: dict[tuple[tuple[str, ...], str], list[Path]] = {}
        self._import_roots: dict[Path, tuple[str, ...]] = {}
        self._folder_roots: dict[tuple[Path, tuple[str, ...]], tuple[str, ...]] = {}
        self._imports: dict[Path, frozenset[Path]] = {}
        self._closures: dict[Path, set[Path]] = {}
        self._importers: dict[Path, list[Path]] = {}
        self._imported_by: dict[Path, set[Path]] = {}
        self._star_closures: dict[Path, dict[Path, bytes]] = {}
        self._read: dict[Path, bytes] = {}
        self.bytes_read = 0
        self._code: dict[Path, str] = {}
        self._scans: dict[Path, list[Import]] = {}
        self._definers: dict[tuple[str, int], list[Path]] = {}
        self._mentions: dict[str, list[Path]] = {}

    @cached_property
    def contents(self) -> dict[Path, bytes]:
        paths = (self._modules.path(str(each)) for each in python_files(self.root, skip_data=True))
        return {path: self._bytes(path) for path in paths if path.suffix == ".py"}

    def read_again(self, path: Path) -> bool:
        """Take in a file's new content, keeping what is known of the others. Says whether its imports may differ."""
        links = self._links_of(path) if path in self._read else None  # or they would be read from the new content
        self.bytes_read -= len(self._bytes(path))
        for cache in (self._read, self._code, self._scans):
            cache.pop(path, None)
        content = self._bytes(path)
        for closure in (each for each in self._star_closures.values() if path in each):
            closure[path] = content
        if is_relinked := links != self._links_of(path):
            self._star_closures.clear()
            for derived in (self._resolved, self._import_roots, self._imports, self._closures, self._importers):
                derived.clear()
            self._imported_by.clear()
            vars(self).pop("_import_words", None)
        if path in vars(self).get("contents", ()):
            self._replace_content(path, content)
        return is_relinked

    def _replace_content(self, path: Path, content: bytes) -> None:
        before, self.contents[path] = self.contents[path], content
        for word in [each for each in self._mentions if (each.encode() in before) != (each.encode() in content)]:
            del self._mentions[word]
        self._definers.clear()
        if set(_DEFINITION.findall(before)) != set(_DEFINITION.findall(content)):
            vars(self).pop("_definitions", None)

    def _links_of(self, path: Path) -> tuple[list[Import], list[str]]:
        """All that the file adds to the graph."""
        return self.scanned_imports(path), list(self._path_fragments(path))

    def paths_read(self) -> list[Path]:
        """With the folders in which a new module could give an import another meaning."""
        folders = {path.parent for path in self._read}.union(self._modules.folders_listed())
        return [*self._read, *folders, *self.configuration.paths_read()]

    @cached_property
    def configuration(self) -> ConfigurationFiles:
        return ConfigurationFiles(self.root)

    def mentioning(self, word: str) -> list[Path]:
        if word not in self._mentions:
            wanted = word.encode()
            self._mentions[word] = [path for path, content in self.contents.items() if wanted in content]
        return self._mentions[word]

    def defining(self, function: str, most: int) -> list[Path]:
        """Some of the files whose code defines a function or method of this name."""
        if (function, most) not in self._definers:
            possible = self._definitions.get(function.encode(), ())
            sure = (each for each in possible if f"def {function}(" in self.code(each))
            self._definers[function, most] = list(islice(sure, most))
        return self._definers[function, most]

    @cached_property
    def _definitions(self) -> dict[bytes, list[Path]]:
        found = defaultdict(list)
        for path, content in self.contents.items():
            for name in set(_DEFINITION.findall(content)):
                found[name].append(path)
        return found

    def importers_mentioning(self, path: Path, word: str) -> Iterator[Path]:
        importers, wanted = self.importers(path), word.encode()
        if len(importers) > len(self.contents) // 3:  # then the whole project's answer is worth keeping
            return filter(set(self.mentioning(word)).__contains__, importers)
        return (each for each in importers if wanted in self.contents[each])

    def importers_naming(self, path: Path, name: str) -> Iterator[Path]:
        """Those whose code has the name, other than in a comment or a docstring."""
        return (each for each in self.importers_mentioning(path, name) if has_word(self.code(each), name))

    def code(self, path: Path) -> str:
        if path not in self._code:
            self._code[path] = without_prose(self.text(path))
        return self._code[path]

    def resolve(self, importer: Path, module: str) -> Path | None:
        """The file, or the folder without `__init__.py`, that `module` means in `importer`."""
        key = (str(importer), module)
        if key not in self._resolved:
            others = (each for each in self._candidates(importer, module) if str(each) != key[0])
            self._resolved[key] = next(others, None)
        return self._resolved[key]

    def submodule(self, package: Path, name: str) -> Path | None:
        text = str(package)
        folder = text.removesuffix(f"{os.sep}__init__.py")
        return None if folder.endswith(".py") and folder == text else self._modules.under(folder, name)

    def imports_of(self, path: Path) -> frozenset[Path]:
        """The project files that `path` imports directly."""
        if path not in self._imports:
            self._imports[path] = self.targets(path, self.scanned_imports(path))
        return self._imports[path]

    def targets(self, importer: Path, statements: Iterable[Import]) -> frozenset[Path]:
        found: list[Path | None] = []
        for module, same in groupby(statements, lambda each: each.module):
            if path := self.resolve(importer, module):
                found.append(path)
                if not str(path).endswith(".py") or str(path).endswith(f"{os.sep}__init__.py"):
                    found += (self.submodule(path, each.name) for each in same if each.name)
        return frozenset(each for each in found if each is not None and str(each).endswith(".py"))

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
        stars = [each.module for each in self.scanned_imports(path) if each.name == "*"]
        return [target for module in reversed(stars) if (target := self.resolve(path, module))]

    def may_offer(self, path: Path, name: str) -> bool:
        """Whether `from path import name` may give one of its globals."""
        wanted, closure = name.encode(), self.star_closure(path)
        return any(wanted in content and may_bind(self.code(each), name) for each, content in closure.items())

    def import_closure(self, path: Path) -> set[Path]:
        """`path`, and every project file that importing it brings in."""
        if path not in self._closures:
            found, pending = {path}, [path]
            while pending:
                each = pending.pop()
                new = self._closures.get(each) or self.imports_of(each) - found
                found |= new
                pending += () if each in self._closures else new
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
            candidates = self._import_words.get(path.parent.name if path.name == "__init__.py" else path.stem, set())
            if path.name == "__init__.py":
                candidates = candidates | self._import_words.get(str(path.parent), set())
            self._imported_by[path] = {each for each in candidates if path in self.imports_of(each)}
        return self._imported_by[path]

    @cached_property
    def _import_words(self) -> dict[str, set[Path]]:
        """The files whose imports hold each word, and by folder, those whose `from .. import` means it."""
        found: dict[str, set[Path]] = defaultdict(set)
        for path in self.contents:
            imports = self.scanned_imports(path)
            words = {word for each in imports for word in (*each.module.split("."), each.name or "")}
            for level in {len(each.module) for each in imports if each.module.endswith(".")}:
                words.update(_folders_above(str(path))[level - 1 : level])
            for word in words:
                found[word].add(path)
        return found

    def _bytes(self, path: Path) -> bytes:
        if path not in self._read:
            self._read[path] = _bytes_or_nothing(path)
            self.bytes_read += len(self._read[path])
        return self._read[path]

    def text(self, path: Path) -> str:
        return self._bytes(path).decode("utf-8-sig", "replace")

    def scanned_imports(self, path: Path) -> list[Import]:
        if path not in self._scans:
            content = self.text(path).encode() if is_notebook(path) else self._bytes(path)
            self._scans[path] = self.cache.imports(path, content)
        return self._scans[path]

    def _candidates(self, importer: Path, module: str) -> list[Path]:
        name = module.lstrip(".")
        package, dot, rest = name.partition(".")
        under = self._modules.under
        if level := len(module) - len(name):
            roots = _folders_above(str(importer))[level - 1 : level]
        elif not name or package in self._never_shadowed:
            return []
        elif package in sys.stdlib_module_names:
            folder = os.path.dirname(importer)
            found = under(folder, name)
            return [found] if found and not os.path.exists(os.path.join(folder, "__init__.py")) else []
        else:
            roots = self._roots_for(importer)
        if (roots, module) not in self._found:
            paths = [path for root in roots if (path := under(root, name))]
            # A repository that is itself the package may be checked out under another name.
            if not paths and not level and dot and self._is_a_package and package not in self._installed:
                paths = [] if under(str(self.root), package) else list(filter(None, [under(str(self.root), rest)]))
            # As in Python, a folder without `__init__.py` is only the last resort.
            self._found[roots, module] = sorted(paths, key=lambda path: path.suffix != ".py")
        return self._found[roots, module]

    @cached_property
    def _is_a_package(self) -> bool:
        return (self.root / "__init__.py").exists()

    def _roots_for(self, importer: Path) -> tuple[str, ...]:
        """The script's own folder, what it adds to `sys.path`, then each folder up to the root, and `src/`."""
        if importer not in self._import_roots:
            self._import_roots[importer] = self._roots_from(importer.parent, tuple(self._path_fragments(importer)))
        return self._import_roots[importer]

    def _roots_from(self, own: Path, fragments: tuple[str, ...]) -> tuple[str, ...]:
        if (own, fragments) not in self._folder_roots:
            above = [folder for folder in (own, *own.parents) if folder.is_relative_to(self.root)] or [own]
            if (above[-1] / "__init__.py").exists():
                above.append(above[-1].parent)
            added = [(folder / each).resolve() for each in fragments for folder in above if (folder / each).is_dir()]
            roots = [above[0], *added, *self.source_folders, *above[1:], self.root / "src"]
            self._folder_roots[own, fragments] = tuple(map(str, dict.fromkeys(roots)))
        return self._folder_roots[own, fragments]

    def _path_fragments(self, importer: Path) -> Iterator[str]:
        """Folders that may be added to `sys.path`, by the file or by a sibling that it imports for that."""
        text, folder = self.text(importer), os.path.dirname(importer)
        siblings = (name for name in _PLAIN_IMPORT.findall(f"\n{text}") if self._modules.under(folder, name))
        for editor in (text, *(self.text(importer.with_name(f"{name}.py")) for name in siblings)):
            if not _edits_the_path(editor):
                continue
            for line in without_prose(editor).split("\n"):
                if re.search(r"path|dir|root|__file__", line, re.IGNORECASE) and len(line) < 200:
                    parts = [part.strip("/") for part in _STRING.findall(line)]
                    if parts and (_edits_the_path(line) or not line[0].isspace()):
                        yield "/".join(part for part in parts if part) or "."


@lru_cache(maxsize=1)
def _folders_above(path: str) -> tuple[str, ...]:
    """The nearest first. A file's imports are mostly resolved together."""
    found = [path]
    while (above := os.path.dirname(found[-1])) != found[-1]:
        found.append(above)
    return tuple(found[1:])


def _edits_the_path(text: str) -> bool:
    return "sys.path" in text or "addsitedir" in text or bool(_PATH_EDIT.search(text))


def _shared_depth(one: Path, other: Path) -> int:
    return next((at for at, (a, b) in enumerate(zip(one.parts, other.parts, strict=False)) if a != b), 0)


def _bytes_or_nothing(path: Path) -> bytes:
    try:
        return read_bytes(path)
    except SourceError:
        return b""
