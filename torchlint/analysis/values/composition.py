"""Settings that are composed from a list of defaults, and the objects that they describe."""

from __future__ import annotations

import os
from pathlib import Path

from torchlint.analysis.queries import query
from torchlint.analysis.semantic.testing import holds_tests
from torchlint.analysis.values import attributes, calls, configs, imports
from torchlint.analysis.values.frames import Arguments, Ref
from torchlint.analysis.values.kinds import UNKNOWN, Config, Const, Values, of_kind, union
from torchlint.libraries.registry import known
from torchlint.project import defaults_lists
from torchlint.project.defaults_lists import Version
from torchlint.project.tables import NOTHING_KNOWN, Table
from torchlint.source.outline import Import

_PARAMETERS = ("config_path", "config_name", "version_base")


def composed(decorator: Ref) -> Values:
    """What a function is given under a decorator that names the folder and the file."""
    return (Config(decorator, _composed(decorator) or NOTHING_KNOWN),)


def _composed(decorator: Ref) -> Table | None:
    arguments, file = calls.arguments_of(decorator), decorator.frame.scope.module.file
    given = {name: ref for at, name in enumerate(_PARAMETERS) if (ref := arguments.get(name, at))}
    if arguments.is_open or any(len(each.values) != 1 or not of_kind(each.values, Const) for each in given.values()):
        return None
    written = {name: ref.constant for name, ref in given.items()}
    versions: tuple[Version, ...] = (Version.FIRST, Version.LEGACY)  # either may be installed
    if "version_base" in written:
        versions = (Version.LEGACY if str(written["version_base"]).split(".")[:2] == ["1", "1"] else Version.CURRENT,)
    folder, name = written.get("config_path", "." if Version.LEGACY in versions else None), written.get("config_name")
    if not isinstance(folder, str) or not isinstance(name, str | None) or _has_other_sources(decorator):
        return None
    files = file.project.configuration
    top = Path(os.path.normpath(file.path.parent / folder))
    if folder.endswith((".yaml", ".yml")):  # the first versions name the file there, and place its defaults otherwise
        table = files.table(top)
        return table if table and "defaults" not in table.entries else None
    return defaults_lists.composed(files, top, name, versions)


@query(on_cycle=False)
def _has_other_sources(decorator: Ref) -> bool:
    """Whether the program registers settings, or folders for them, in code."""
    project, providers = decorator.evaluator.project, known.config_providers
    for path in dict.fromkeys(each for word in sorted(providers.packages) for each in project.mentioning(word)):
        if not any(word in project.text(path) for word in providers.endings) or holds_tests(project, path):
            continue
        if providers.has_any(".".join(filter(None, each[:2])) for each in project.scanned_imports(path)):
            return True
        scope = project.scope(path)
        for node, inner in scope.calls_named(providers.endings) if scope else ():
            if providers.has_any(calls.library_names(Ref(node, decorator.evaluator.frame(inner)))):
                return True
    return False


def instantiated(arguments: Arguments, call: Ref) -> Values:
    described = arguments.positional[0].values if arguments.positional else ()
    given = Arguments(arguments.positional[1:], arguments.keywords, arguments.is_open)
    return union(_made(each, given, call) for each in of_kind(described, Config)) or UNKNOWN


def _made(config: Config, given: Arguments, call: Ref, within: tuple[Config, ...] = ()) -> Values:
    described = configs.as_mapping(config, call)
    entries = dict(described.entries)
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
    arguments = Arguments((), tuple(keywords), not described.is_exact or "_args_" in entries).then(given)
    return union(map(calls.result_of, calls.invoking(_imported(target, call), arguments, call)))


def _imported(dotted: str, at: Ref) -> Values:
    module, _, name = dotted.rpartition(".")
    path = at.frame.scope.module.file.path
    if not module or not all(map(str.isidentifier, dotted.split("."))):
        return UNKNOWN
    if name.islower() and module.rpartition(".")[2][:1].isupper():  # a class's method
        return union(attributes.of(each, name, at) for each in _imported(module, at))
    return imports.imported(Import(module, name, name), path, at.evaluator)
