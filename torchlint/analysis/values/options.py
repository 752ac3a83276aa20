"""Command-line flags: `args.name` is the default that `add_argument` gave it."""

from __future__ import annotations

import re
from collections.abc import Iterator

import libcst as cst

from torchlint.analysis.semantic import hints
from torchlint.analysis.semantic.scopes import Scope
from torchlint.analysis.values import calls
from torchlint.analysis.values.frames import Frame, Ref
from torchlint.analysis.values.kinds import NUMBER, UNKNOWN, Const, Object, Setting, Values, of_kind, union
from torchlint.source.nodes import keyword_argument, last_name, literal, method_call, path_of

PARSED = "argparse.parsed"
_DECLARES = re.compile(r"add_argument|set_defaults")


def flag(parsed: Object, name: str) -> Values:
    assert parsed.call is not None
    declared = parsed.call.evaluator.remember(("flags", parsed.call), lambda: _flags(parsed), on_cycle=None)
    return union(_default(declaration, name) for declaration in (declared or {}).get(name, ()))


def _flags(parsed: Object) -> dict[str, list[Ref]]:
    found: dict[str, list[Ref]] = {}
    overrides: dict[str, list[Ref]] = {}
    for frame in dict.fromkeys(_declaring_frames(parsed)):
        for call in frame.scope.index.calls:
            if last_name(call.func) == "add_argument" and (name := _destination(call)):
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


def _destination(call: cst.Call) -> str | None:
    if dest := keyword_argument(call, "dest"):
        return str(literal(dest.value))
    spellings = sorted(_spellings(call), key=lambda text: not text.startswith("--"))
    return spellings[0].lstrip("-").replace("-", "_") if spellings else None


def _default(declaration: Ref, name: str) -> Values:
    call = cst.ensure_type(declaration.node, cst.Call)
    is_override = last_name(call.func) == "set_defaults"
    default = keyword_argument(call, name if is_override else "default")
    action = keyword_argument(call, "action")
    implied = {"store_true": False, "store_false": True}.get(str(literal(action.value))) if action else None
    spelling = max(_spellings(call), key=len, default=f"--{name}")
    if default is not None:
        values = declaration.at(default.value).values
    elif spelling.startswith("-") and not keyword_argument(call, "required"):
        values = (Const(implied),)
    else:
        values = UNKNOWN
    # On a GPU machine these flags are set so as to use it, whatever their defaults.
    is_switch = any(isinstance(each.value, bool) for each in of_kind(values, Const))
    if hints.REFUSES_CUDA.fits(name) and is_switch:
        return (Const(False),)
    if hints.WANTS_CUDA.fits(name):
        return (Const(True),) if is_switch else NUMBER
    setting = Setting(spelling, declaration, is_flag=True)
    return tuple(Const(_as_parsed(v.value, call), setting) if isinstance(v, Const) else v for v in values)


def _as_parsed(default: object, call: cst.Call) -> object:
    kind = keyword_argument(call, "type")
    is_number = kind is not None and last_name(kind.value) == "int" and isinstance(default, str) and default.isdecimal()
    return int(str(default)) if is_number else default
