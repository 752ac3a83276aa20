"""Settings that are composed from a list of defaults, and the objects that they describe."""

from __future__ import annotations

import os
import re
from pathlib import Path

from torchlint.analysis.values import attributes, calls, configs, imports
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import UNKNOWN, Config, Layer, Values, of_kind, union
from torchlint.libraries.registry import known
from torchlint.project.configuration import ConfigurationFiles, Table
from torchlint.source.outline import Import

_PACKAGE = re.compile(rb"^#\s*@package\s+([\w.]+)", re.MULTILINE)


def composed(decorator: Ref) -> Values:
    """What a function is given under a decorator that names the folder and the file."""
    arguments, file = calls.arguments_of(decorator), decorator.frame.scope.module.file
    folder, name = (
        each and each.constant for each in (arguments.get("config_path", 0), arguments.get("config_name", 1))
    )
    if isinstance(folder, str) and folder.endswith(".yaml"):  # older versions name the file there
        folder, name = os.path.split(folder)
    if not isinstance(name, str):
        return (Config(decorator, None),)
    top = Path(os.path.normpath(file.path.parent / str(folder or ".")))
    layers = _Composer(file.project.configuration, top).layers(top / name, ())
    return (Config(decorator, tuple(layers) or None),)


class _Composer:
    def __init__(self, files: ConfigurationFiles, top: Path) -> None:
        self._files = files
        self._top = top
        self._seen: set[tuple[Path, tuple[str, ...]]] = set()
        self._open: list[Path] = []

    def layers(self, stem: Path, package: tuple[str, ...]) -> list[Layer]:
        path = stem if stem.suffix == ".yaml" else Path(f"{stem}.yaml")
        table = self._files.table(path)
        if (
            table is None
            or path in self._open
            or (path, package) in self._seen
            or len(self._seen) > len(self._files.paths)
        ):
            return []
        self._seen.add((path, package))
        if header := _PACKAGE.search(self._files.content(path)):
            package = _package(header[1].decode(), (), package)
        own, found = Layer(table, package), []
        defaults = table.entries.get("defaults")
        self._open.append(path)
        for entry in defaults.value if defaults and isinstance(defaults.value, list) else ():
            if entry.value == "_self_":
                found.append(own)
            elif isinstance(entry.value, str):
                group, _, option = entry.value.rpartition("/")
                found += self._chosen(group, option, path.parent, package)
            elif isinstance(entry.value, Table):
                for key, (option, _, _) in entry.value.entries.items():
                    found += (
                        self._chosen(key.rpartition(" ")[2], option, path.parent, package)
                        if isinstance(option, str)
                        else []
                    )
        self._open.pop()
        return found if own in found else [*found, own]

    def _chosen(self, group: str, option: str, folder: Path, package: tuple[str, ...]) -> list[Layer]:
        group, _, placed = group.partition("@")
        option, _, placed_too = option.partition("@")
        usual = (*package, *filter(None, group.split("/")))
        stem = (self._top if group.startswith("/") else folder) / group.strip("/") / option
        return self.layers(Path(os.path.normpath(stem)), _package(placed or placed_too, package, usual))


def _package(written: str, above: tuple[str, ...], usual: tuple[str, ...]) -> tuple[str, ...]:
    first, *rest = written.split(".")
    if first in ("", "_group_"):
        return (*usual, *rest)
    return tuple(rest) if first == "_global_" else (*above, *rest) if first == "_here_" else (*above, first, *rest)


def instantiated(arguments: Arguments, call: Ref) -> Values:
    described = arguments.positional[0].values if arguments.positional else ()
    given = Arguments(arguments.positional[1:], arguments.keywords, arguments.is_open)
    return union(_made(each, given, call) for each in of_kind(described, Config)) or UNKNOWN


def _made(config: Config, given: Arguments, call: Ref, within: tuple[Config, ...] = ()) -> Values:
    entries = dict(configs.as_mapping(config, call).entries)
    target = next((entries[key].constant for key in known.target_keys if key in entries), None)
    if not isinstance(target, str) or "_partial_" in entries or config in within:
        return UNKNOWN
    keywords = []
    for key, ref in entries.items():
        inner = (
            each for each in of_kind(ref.values, Config) if any(configs.item(each, name) for name in known.target_keys)
        )
        made = union(_made(each, Arguments(), call, (*within, config)) for each in inner)
        keywords += [(str(key), ref.holding(made) if made else ref)] * (not str(key).startswith("_"))
    return union(
        map(calls.result_of, calls.invoking(_imported(target, call), Arguments((), tuple(keywords)).then(given), call))
    )


def _imported(dotted: str, at: Ref) -> Values:
    module, _, name = dotted.rpartition(".")
    path = at.frame.scope.module.file.path
    if not module or not all(map(str.isidentifier, dotted.split("."))):
        return UNKNOWN
    if name.islower() and module.rpartition(".")[2][:1].isupper():  # a class's method
        return union(attributes.of(each, name, at) for each in _imported(module, at))
    return imports.imported(Import(module, name, name), path, at.evaluator)
