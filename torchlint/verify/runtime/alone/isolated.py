"""Running flagged code without its script, and without whatever that script would need."""

from __future__ import annotations

import argparse
import ast
import builtins
import contextlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import pkgutil
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..compiling import Builtin, is_dynamo
from ..device import now_ms
from ..errors import describe
from ..experiments.loaders import LoaderExperiment
from ..experiments.timers import Twins
from ..job import Job
from ..missing import Missing, MissingInputError, first_missing
from ..patching import after_import
from ..plan import Alone, Leniency, Plan
from ..storing import add_note
from . import stand_ins
from .lenient import HELPER, Lenient
from .refusals import is_refusal

_STAND_IN_ITEMS = 150
_MOST_CALLS = 150
_REPLAYING_MS = 10_000


def compile_leniently(path: str, real: str, plan: Plan, alone: Alone) -> types.CodeType | None:
    """Every module of the project is imported leniently, since any of them may import what isn't installed."""
    if not hasattr(builtins, HELPER) or not plan.is_project_file(real):
        return None
    if real in plan.sources:
        tree = ast.parse(plan.sources[real], path)
    else:
        with open(path, "rb") as file:
            tree = ast.parse(file.read(), path)
    tree = Lenient(alone.files.get(real, Leniency())).module(tree)
    if real == alone.path and alone.given_row:
        at = next(at for at, each in enumerate(tree.body) if (each.end_lineno or 0) >= alone.given_row)
        tree.body[at:at] = ast.parse(alone.given).body
    return compile(tree, path, "exec", dont_inherit=True)


class Helper(Builtin):
    """What lenient code calls."""

    def __init__(self, job: Job, alone: Alone) -> None:
        self._job, self._alone = job, alone
        self._noted: set[tuple[str, str]] = set()
        self._replays: dict[int, tuple[float, int]] = {}
        self.given: dict[str, Any] = {}
        self.never_compile("skipped", "towards", "manager", "again")

    def note(self, text: str, topic: str = "stand-ins") -> None:
        if (topic, text) not in self._noted:
            self._noted.add((topic, text))
            add_note(self._job.folder, topic, text)

    def made(self, stand_in: str) -> None:
        if ("stand-ins", stand_in) not in self._noted:
            self._job.scheduler.disturb()  # finding one that fits takes time
        self.note(stand_in)

    def is_being_timed(self) -> bool:
        return self._job.hook(Twins).has_unread or any(each.is_open for each in self._job.experiments.values())

    def skipped_work(self, subject: str) -> None:
        self.note(f"calls that depend on {subject} did nothing")

    def skipped(self, error: BaseException, used: list[str], targets: Sequence[str] = ()) -> Missing:
        if is_refusal(error, self._job.sites.raised_at(error), any_exit=False):
            raise error
        frame = _calling_frame()
        scope = {**frame.f_globals, **frame.f_locals}
        values = [scope.get(name) for name in used]
        values += [vars(each).get(name) for each in values if isinstance(each, argparse.Namespace) for name in used]
        inherited = next((found for each in values if (found := first_missing(each, 1)) is not None), None)
        source = error if isinstance(error, MissingInputError) else inherited
        if source is not None:
            return Missing(source.cause)
        place = f"{os.path.relpath(frame.f_code.co_filename, self._job.plan.project)}:{frame.f_lineno}"
        if isinstance(error, ModuleNotFoundError):
            return Missing(f"the package `{error.name}`")
        is_on_route = os.path.realpath(frame.f_code.co_filename) in self._alone.files
        is_set_up = not self._job.experiments  # what fails after the flagged code doesn't shape it
        if is_set_up and (is_on_route or frame.f_code.co_name != "<module>"):
            self.note(f"{place} was skipped: {describe(error)}")
        if is_set_up and self._can_be_given_in(frame):
            for name in filter(str.isidentifier, targets):
                self.note(name, "lacking")
        return Missing(f"the result of {place}, which fails with {describe(error)}")

    def _can_be_given_in(self, frame: types.FrameType) -> bool:
        path, function = self._alone.flagged_in
        return frame.f_code.co_name in ("<module>", function) and os.path.realpath(frame.f_code.co_filename) == path

    def towards(self, test: Callable[[], Any], outcome: bool) -> Any:
        """A test that can't be answered goes the way of the flagged code."""
        try:
            result = test()
        except Exception:
            return outcome
        return outcome if isinstance(result, Missing) else result

    def manager(self, make: Callable[[], Any]) -> Any:
        try:
            return make()
        except Exception as error:
            return self.skipped(error, list(make.__code__.co_names + make.__code__.co_freevars))

    def items(self, make: Callable[[], Any]) -> Iterator[Any]:
        """A loop's own items, or stand-ins if it has none."""
        count, missing = 0, Missing("the items of an empty loop")
        try:
            for item in make():
                count += 1
                yield item
        except Exception as error:
            missing = self.skipped(error, list(make.__code__.co_names + make.__code__.co_freevars))
        if not count:
            yield from [missing] * _STAND_IN_ITEMS

    def again(self, number: int) -> bool:
        """Whether to run the flagged statements once more."""
        began, count = self._replays.get(number, (now_ms(), 0))
        self._replays[number] = began, count + 1
        experiment = self._job.experiments.get(number)
        is_wanted = (
            experiment is not None and experiment.is_active and count < _MOST_CALLS and now_ms() - began < _REPLAYING_MS
        )
        if count and not is_wanted:
            del self._replays[number]
        return not count or is_wanted


def _calling_frame() -> types.FrameType:
    """The program's frame that called the helper. Once Dynamo is imported, its wrappers stand in between."""
    frame = sys._getframe()
    while frame.f_back and (frame.f_globals is globals() or is_dynamo(frame.f_globals.get("__name__", ""))):
        frame = frame.f_back
    return frame


def run(job: Job, alone: Alone) -> None:
    helper = Helper(job, alone)
    setattr(builtins, HELPER, helper)
    Missing.is_being_timed, Missing.on_skipped_work = helper.is_being_timed, helper.skipped_work
    after_import("torch", lambda library: stand_ins.install(library, helper.made))
    after_import("torch.hub", lambda hub: stand_ins.excuse_downloads(hub, helper.note))
    _excuse_required_flags()
    sys.argv[:] = [alone.path]
    sys.path[:0] = alone.search
    for name, qualified in alone.imports.items():
        setattr(builtins, name, pkgutil.resolve_name(qualified))
    module = _imported(alone.module, alone.path)
    if alone.function:
        namespace = dict(vars(module))
        exec(compile(alone.given, "<given>", "exec"), namespace)
        helper.given = {name: namespace[name] for name in alone.given_names}
        _call_repeatedly(module, alone.function, helper.given, job)
    if not job.experiments and Missing.last_called is not None:
        raise MissingInputError(Missing.last_called.cause)
    for experiment in list(job.experiments.values()):
        if isinstance(experiment, LoaderExperiment) and experiment.is_active and experiment.loader is not None:
            with contextlib.suppress(Exception):
                iter(experiment.loader)


def _imported(name: str, path: str) -> types.ModuleType:
    if "." in name:
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(name, path, loader=importlib.machinery.SourceFileLoader(name, path))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _excuse_required_flags() -> None:
    parse = argparse.ArgumentParser.parse_known_args

    def parse_without_them(parser: argparse.ArgumentParser, *args: Any, **kwargs: Any) -> Any:
        required = [action for action in parser._actions if action.required]
        names = ", ".join(f"`{max(each.option_strings, key=len, default=each.dest)}`" for each in required)
        for action in required:
            action.required, action.default = False, Missing(f"the arguments {names}")
            action.nargs = action.nargs if action.option_strings else "?"
        return parse(parser, *args, **kwargs)

    argparse.ArgumentParser.parse_known_args = parse_without_them  # type: ignore[method-assign, assignment]


def _call_repeatedly(module: types.ModuleType, dotted_name: str, given: dict[str, Any], job: Job) -> None:
    *owners, name = dotted_name.split(".")
    owner: Any = module
    for part in owners:
        owner = getattr(owner, part)
    if isinstance(owner, type) and inspect.isfunction(inspect.getattr_static(owner, name)):
        owner = given["self"] if "self" in given else _call(owner, given)
    function = (lambda: None) if name == "__init__" else getattr(owner, name)
    vars(module).update({key: value for key, value in given.items() if key != "self"})
    for _ in range(_MOST_CALLS):
        result = _call(function, given)
        if inspect.isgenerator(result):
            for _ in result:
                pass
        experiments = job.experiments.values()
        if not any(each.is_active and not isinstance(each, LoaderExperiment) for each in experiments):
            return


def _call(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    if isinstance(function, Missing):
        raise MissingInputError(function.cause)
    positional, keywords = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        is_optional = parameter.default is not parameter.empty or parameter.kind in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        )
        if name in given or not is_optional:
            value = given[name] if name in given else "cuda" if name == "device" else Missing(f"`{name}`")
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[name] = value
    return function(*positional, **keywords)
