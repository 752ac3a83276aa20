"""The names through which a file can read a clock: aliases, and the project's timer helpers. Needs no libcst."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

from torchlint.analysis import limits
from torchlint.analysis.files import File, Project, Reach
from torchlint.libraries.python import TIMEIT_FUNCTIONS
from torchlint.libraries.registry import known
from torchlint.source.lexing import may_read
from torchlint.source.outline import Definition, Import

_MOST_LINES_A_STATEMENT = 3
_THIN_WRAPPER_LINES = 24
_HOPS_AFTER_CALL = 3
_CALLED = re.compile(r"(?<![\w.])(\w+)(?:\.(\w+))?\s*\(")
_CLOCK_NAMES = "|".join(sorted(known.clocks.endings - {"clock"}))
CLOCK_TEXT = re.compile(
    r"\btime(?:_ns)?[\s\\]*\(|\btime[\s\\]*\.[\s\\]*(?:time|clock)|perf_counter|monotonic|timeit|default_timer"
    r"|\.[\s\\]*(?:utc)?now\b"
)
"""Matches wherever a clock is used under its own name."""

_NOW = re.compile(r"\.[\s\\]*(?:utc)?now\b")
_WORD = re.compile(r"\w+")
_ASSIGNED = re.compile(r"(\w+)[ \t]*(?::[^=\n]+)?$")
_CONSTRUCTION = re.compile(r"(\w+)\s*=\s*(?:\w+\.)*([A-Z_]\w*)\(")
_DEFINED = re.compile(r"(?:def|class) (\w+)")
_GLOBAL = re.compile(r"\n(\w+) *= *(\w+)\(")
_STOPS = sorted(known.timer_stops.endings - {"stop"})
_TIMER = re.compile("|".join([r"timer|stopwatch|\b(tic|toc|timed)\b", *_STOPS]), re.IGNORECASE)
_TIMER_CALLS = ("timer", "stopwatch", "toc(", "toc (", ".timed(")
_TIMER_WORDS = ("timer", "stopwatch", "toc", "timed")
_CLOCKS_AND_TIMEIT = known.clocks | TIMEIT_FUNCTIONS
_NOTHING: frozenset[str] = frozenset()


def mentions_clock(text: str) -> bool:
    """Trying the pattern only where its words stand is many times quicker than searching with it."""
    for word, lead in (("time", 0), ("perf_counter", 0), ("monotonic", 0), ("_timer", 7), ("now", 0)):
        at = text.find(word)
        while at >= 0:
            if (
                _NOW.search(text, max(0, at - 40), at + 4)
                if word == "now"
                else CLOCK_TEXT.match(text, max(0, at - lead))
            ):
                return True
            at = text.find(word, at + 1)
    return False


def may_name_a_clock(file: File, code: str) -> bool:
    """Whether this short piece of the file's code may read a clock, directly or through a helper."""
    is_direct, words = _spelling_of(code)
    return is_direct or not file.project.use_triggers or not words.isdisjoint(_names_in(file))


@lru_cache(maxsize=20_000)
def _spelling_of(code: str) -> tuple[bool, frozenset[str]]:
    return bool(CLOCK_TEXT.search(code) or _TIMER.search(code)), frozenset(_WORD.findall(code))


def may_read_clock(file: File) -> bool:
    def decide() -> bool:
        text = file.source.code
        return bool(
            not file.project.use_triggers
            or file.source.timing_magics
            or mentions_clock(text)
            or _has_any(text.lower(), _TIMER_CALLS)
            or _has_a_helper(file, text)
        )

    return file.keep("may read a clock", decide, Reach.IMPORTS)


def is_spelled_as_a_clock(file: File, callee: str) -> bool:
    name = callee.rpartition(".")[2]
    return name in known.clocks.endings or name in _aliases(file)


def may_be_timed(file: File, text: str) -> bool:
    """As `may_name_a_clock`, for a whole definition's code."""
    if not file.project.use_triggers or mentions_clock(text):
        return True
    is_hinted = _has_any(text.lower(), _TIMER_WORDS) and bool(CLOCK_TEXT.search(text) or _TIMER.search(text))
    return is_hinted or _has_a_helper(file, text)


def _has_any(text: str, words: tuple[str, ...]) -> bool:
    return any(word in text for word in words)


def _has_a_helper(file: File, text: str) -> bool:
    return any(name in text and may_read(text, name) for name in _names_in(file))


def _names_in(file: File) -> set[str]:
    return file.keep("clock names", lambda: _find_names(file), Reach.IMPORTS)


def _find_names(file: File) -> set[str]:
    text = file.source.code
    found = set(_aliases(file))
    if (
        not known.timer_starts.packages.isdisjoint(each.module.partition(".")[0] for each in file.outline.imports)
        and "Timer" in text
    ):
        found |= (known.timer_starts | known.timer_stops).endings
        found |= file.spellings(["Timer"])
    if "def test_" in text:
        found |= {name for name in known.benchmark_fixtures if name in text}
    for statement in file.outline.imports:
        if statement.name == "*":
            found.update(_from_star_import(file, statement))
        elif file.project.resolve(file.path, statement.module):
            found |= _through(file, statement.alias, None, limits.IMPORT_HOPS)
            qualifier = statement.module if statement.name is None and "." in statement.module else statement.alias
            for member in _members(qualifier, text):
                found |= _imported(file, statement, member, limits.IMPORT_HOPS)
    if found or mentions_clock(text):
        for definition in file.outline.definitions:
            found |= _through(file, definition.name, None, limits.IMPORT_HOPS)
        found |= _nested_helpers(file)
        lines = (line for line in text.split("\n") if "=" in line and any(name in line for name in found))
        found |= {match[1] for line in lines for match in _CONSTRUCTION.finditer(line) if match[2] in found}
    return found


def _from_star_import(file: File, statement: Import) -> Iterator[str]:
    """A package can take over the names of thousands of modules, so only those that this file may use are outlined."""
    project, used = file.project, set(file.words)
    target = project.resolve(file.path, statement.module)
    for path, content in project.star_closure(target).items() if target else ():
        is_possible = b"time" in content and (
            _may_have_aliases(project, path) or not used.isdisjoint(_DEFINED.findall(project.text(path)))
        )
        if is_possible and (module := _python_file(file, path)):
            for name in used.intersection([*(each.name for each in module.outline.definitions), *_aliases(module)]):
                yield from _through(module, name, None, limits.IMPORT_HOPS)


def _may_have_aliases(project: Project, path: Path) -> bool:
    packages = (each.module.partition(".")[0] for each in project.scanned_imports(path))
    return bool(project.vocabulary.clocks) or not _CLOCKS_AND_TIMEIT.packages.isdisjoint(packages)


def _may_declare(project: Project, path: Path, name: str) -> bool:
    """In one of the ways that `_follow` knows, there or in what it takes over. Most uses of a name are local."""
    wanted = name.encode()
    return any(
        any(lead + wanted in content for lead in (b"def ", b"class ", b"\n"))
        or content.startswith(wanted)
        or any(statement.alias == name for statement in project.scanned_imports(each))
        or _may_have_aliases(project, each)
        for each, content in project.star_closure(path).items()
        if wanted in content
    )


def _members(qualifier: str, text: str) -> set[str]:
    """What follows `qualifier.` in the text."""
    found = set()
    at = text.find(f"{qualifier}.")
    while at >= 0:
        at += len(qualifier) + 1
        found.update(_WORD.findall(text, at, at + 80)[:1])
        at = text.find(f"{qualifier}.", at)
    return found


def _nested_helpers(file: File) -> set[str]:
    """The outline doesn't list what is defined inside a function."""
    bodies = (file.source.code_rows(*body) for body in file.outline.bodies)
    timed = (body for body in bodies if mentions_clock(body))
    return {
        name
        for body in timed
        for name in re.findall(r"\b(?:def|class) (\w+)|(\w+) = lambda", body)
        for name in name
        if name
    }


def _aliases(file: File) -> frozenset[str]:
    def find() -> frozenset[str]:
        imported = {each.alias for each in file.outline.imports if f"{each.module}.{each.name}" in _CLOCKS_AND_TIMEIT}
        has_clock = imported or file.imported_packages & _CLOCKS_AND_TIMEIT.packages
        spellings = "|".join([_CLOCK_NAMES, *sorted(imported)])
        clocks = (
            re.finditer(rf"=[ \t]*(?:\w+\.)*(?:{spellings})\b(?![ \t]*[(.\[=])", file.source.code) if has_clock else ()
        )
        targets = (_ASSIGNED.search(each.string[max(0, each.start() - 120) : each.start()]) for each in clocks)
        assigned = {target[1] for target in targets if target}
        imported |= {name for name in file.spellings(file.project.vocabulary.clocks) if name in file.source.code}
        # `time` alone is too common a word, and the pattern for clocks already matches a call to it.
        return frozenset((imported | assigned) - {"time"})

    return file.keep("clock aliases", find, Reach.OWN)


def _python_file(importer: File, path: Path | None) -> File | None:
    return importer.project.file(path) if path is not None and path.suffix == ".py" else None


def _through(file: File, name: str, member: str | None, hops: int) -> frozenset[str]:
    """If `name` (or `name.member`) in `file` leads to a clock: that name, and its methods that do."""
    if hops < 0:
        return _NOTHING
    return file.keep(("clock through", name, member, hops), lambda: _follow(file, name, member, hops), Reach.IMPORTS)


def _follow(file: File, name: str, member: str | None, hops: int) -> frozenset[str]:
    if name in _aliases(file):
        return frozenset({name})
    if definition := _definitions(file).get(name):
        return _defined(file, definition, hops)
    for statement in file.outline.imports:
        if statement.alias == name:
            found = _imported(file, statement, member, hops)
            return found | {name} if statement.name in found else found
    constructed = file.keep("constructed globals", lambda: dict(_GLOBAL.findall(f"\n{file.source.code}")), Reach.OWN)
    if made := constructed.get(name):
        found = _through(file, made, None, hops - 1)
        return found | {name} if made in found else found
    stars = () if hasattr(builtins, name) else file.project.star_targets(file.path)
    targets = (_python_file(file, path) for path in stars if _may_declare(file.project, path, name))
    return _NOTHING.union(*(_through(target, name, member, hops - 1) for target in targets if target))


def _imported(file: File, statement: Import, member: str | None, hops: int) -> frozenset[str]:
    path = file.project.resolve(file.path, statement.module)
    if path is None:
        return _NOTHING
    below = file.project.submodule(path, statement.name) if statement.name else path
    if member is not None and (module := _python_file(file, below)):
        return _through(module, member, None, hops - 1)
    target = _python_file(file, path)
    return _through(target, statement.name, member, hops - 1) if target and statement.name else _NOTHING


def _defined(file: File, definition: Definition, hops: int) -> frozenset[str]:
    if not definition.is_class:
        return frozenset({definition.name}) if _is_helper(file, definition, hops) else _NOTHING
    found = {each.name for each in definition.methods if not each.is_class and _is_helper(file, each, hops)}
    texts = {each.name: file.source.code_rows(each.first, each.last) for each in definition.methods if found}
    found |= {name for name, text in texts.items() if any(f".{other}(" in text for other in found)}
    header = re.search(r"\bclass \w+\(([^)]*)", file.source.code_rows(definition.first, definition.first + 5))
    bases = re.findall(r"\w+", header[1]) if header else []
    found = found.union(*(_through(file, base, None, hops - 1) for base in bases))
    # The class's own name matters only if making, calling or entering it reads a clock.
    is_a_timer = any(name.startswith("__") or name in bases for name in found)
    return frozenset(found - {"__init__", *bases} | ({definition.name} if is_a_timer else set()))


def _definitions(file: File) -> dict[str, Definition]:
    return file.keep("definitions", lambda: {each.name: each for each in reversed(file.outline.definitions)}, Reach.OWN)


def _use_in(file: File, function: Definition) -> tuple[bool, list[tuple[str, str]]]:
    """Whether it is short and reads a clock, and for a thin wrapper, what it calls."""
    text = file.source.code_rows(function.first, function.last)
    lines = sum(map(bool, map(str.strip, text.split("\n"))))
    if lines > limits.HELPER_STATEMENTS * _MOST_LINES_A_STATEMENT:
        return False, []
    if mentions_clock(text) or any(alias in text for alias in _aliases(file)):
        return True, []
    return False, list(dict.fromkeys(_CALLED.findall(text))) if lines <= _THIN_WRAPPER_LINES else []


def _is_helper(file: File, function: Definition, hops: int) -> bool:
    """Whether it reads a clock, or leads to one through thin wrappers. Of these, one may be in another file."""
    own, reached = _definitions(file), [function]
    for each in reached:
        reads_a_clock, called = file.keep(("clock use", each.first), partial(_use_in, file, each), Reach.OWN)
        if reads_a_clock:
            return True
        for name, member in called:
            if name in own and not own[name].is_class:
                reached += [own[name]] * (own[name] not in reached)
            elif (name in own or hops > _HOPS_AFTER_CALL) and _through(
                file, name, member or None, min(hops - 1, _HOPS_AFTER_CALL)
            ):
                return True
    return False
