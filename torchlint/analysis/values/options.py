"""Command-line flags: `args.name` is the default that `add_argument` gave it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import libcst as cst

from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import Scope
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import NUMBER, UNKNOWN, Const, Object, Setting, Shape, Values, of_kind, union
from torchlint.libraries.registry import known
from torchlint.source.nodes import keyword_argument, last_name, literal, method_call, path_of

PARSED = "argparse.parsed"
_DECLARES = re.compile(r"add_argument|set_defaults")


def flag(parsed: Object, name: str) -> Values:
    assert parsed.call is not None
    declared = parsed.call.evaluator.remember(("flags", parsed.call), lambda: _flags(parsed), on_cycle=None)
    return _with_shape(
        union(declared_default(declaration, name) for declaration in (declared or {}).get(name, ())),
        name,
        declared or {},
        parsed.call,
    )


def _with_shape(values: Values, name: str, declared: dict[str, list[Ref]], parsing: Ref) -> Values:
    """A parser may take its defaults from a file, where its module reads any."""
    if known.config_loaders.packages.isdisjoint(parsing.frame.scope.module.file.used_packages):
        return values
    shape = Shape(name, "", frozenset(declared))
    return tuple(
        replace(each, setting=each.setting._replace(shape=shape)) if isinstance(each, Const) and each.setting else each
        for each in values
    )


def _flags(parsed: Object) -> dict[str, list[Ref]]:
    found: dict[str, list[Ref]] = {}
    overrides: dict[str, list[Ref]] = {}
    for frame in dict.fromkeys(_declaring_frames(parsed)):
        for call in frame.scope.index.calls_named(("add_argument", "set_defaults")):
            if last_name(call.func) == "add_argument" and (name := destination(call)):
                found.setdefault(name, []).append(Ref(call, frame))
            elif last_name(call.func) == "set_defaults":
                overrides |= {arg.keyword.value: [Ref(call, frame)] for arg in call.args if arg.keyword}
    return found | overrides


def _declaring_frames(parsed: Object) -> Iterator[Frame]:
    """Where the parser is made and used, and the functions that it is handed to there."""
    assert parsed.call is not None
    parsers = [parser for ref in parsed.arguments.positional[:1] for parser in of_kind(ref.values, Object)]
    frames = [parsed.call.frame, *(parser.call.frame for parser in parsers if parser.call)]
    frames += [view.frame for parser in parsers for view in parser.views]
    if not parsers:
        scopes: Iterator[Scope] = parsed.call.frame.scope.module.search(_DECLARES)
        frames += map(parsed.call.evaluator.frame, scopes)
    for frame in dict.fromkeys(frames):
        yield frame
        methods = filter(None, map(method_call, frame.scope.index.calls))
        held = {path_of(receiver) for receiver, name in methods if name.startswith(("parse_", "add_argument"))}
        held |= {path_of(each.value) for each in frame.scope.index.returns if each.value}
        for call in frame.scope.index.calls:
            if any((path_of(arg.value) or "?") in held for arg in call.args):
                yield from calls.entered(Ref(call, frame))


def _spellings(call: cst.Call) -> list[str]:
    return [text for arg in call.args if arg.keyword is None and isinstance(text := literal(arg.value), str)]


def destination(node: cst.CSTNode) -> str | None:
    call = cst.ensure_type(node, cst.Call)
    if dest := keyword_argument(call, "dest"):
        return str(literal(dest.value))
    spellings = sorted(_spellings(call), key=lambda text: (text.startswith("-"), not text.startswith("--")))
    return spellings[0].partition("/")[0].lstrip("-").replace("-", "_") if spellings else None


def declared_default(declaration: Ref, name: str) -> Values:
    call = cst.ensure_type(declaration.node, cst.Call)
    is_override = last_name(call.func) == "set_defaults"
    default = keyword_argument(call, name if is_override else "default")
    action = keyword_argument(call, "action")
    implied = {"store_true": False, "store_false": True}.get(str(literal(action.value))) if action else None
    spelling = max(_spellings(call), key=len, default=f"--{name}")
    if default is not None:
        values = declaration.at(default.value).values
    elif spelling.startswith("-") and not keyword_argument(call, "required"):
        values = (Const(False if keyword_argument(call, "is_flag") else implied),)
    else:
        values = UNKNOWN
    parsed = tuple(
        replace(each, value=_as_parsed(each.value, call)) if isinstance(each, Const) else each for each in values
    )
    return as_flag(parsed, name, spelling, declaration)


def as_flag(values: Values, name: str, spelling: str, declaration: Ref) -> Values:
    # On a GPU machine these flags are set so as to use it, whatever their defaults.
    is_switch = any(isinstance(each.value, bool) for each in of_kind(values, Const))
    if hints.REFUSES_CUDA.fits(name) and is_switch:
        return (Const(False),)
    if hints.WANTS_CUDA.fits(name):
        return (Const(True),) if is_switch else NUMBER
    setting = Setting(spelling, declaration, is_flag=True)
    return tuple(
        Const(v.value, setting) if isinstance(v, Const) and not (v.setting and v.setting.entry) else v for v in values
    )


def _as_parsed(default: object, call: cst.Call) -> object:
    kind = keyword_argument(call, "type")
    is_number = kind is not None and last_name(kind.value) == "int" and isinstance(default, str) and default.isdecimal()
    return int(str(default)) if is_number else default
