"""What a dataset does that goes wrong in workers. The dataset and its loader are often in different files."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from torchlint.analysis.files import File
from torchlint.analysis.loading import generators, handles, reach
from torchlint.analysis.loading.construction import find_loaders
from torchlint.analysis.loading.datasets import Dataset
from torchlint.analysis.loading.loaders import Loader
from torchlint.analysis.loading.moves import Move, moves_in
from torchlint.analysis.semantic.scopes import ClassScope, ModuleScope, Site
from torchlint.analysis.semantic.testing import holds_tests, is_test_file
from torchlint.analysis.triggers import loaders_with_workers, may_hold_worker_hazard
from torchlint.analysis.values.frames import Evaluator, Frame, Ref
from torchlint.analysis.values.kinds import SOMEWHERE, Class, Instance, Place


class Exposure(NamedTuple):
    """A library's dataset that uses the GPU, where its users choose the workers."""

    move: Move
    dataset: str


class Hazard(NamedTuple):
    site: Site
    loader: Loader
    move: Move | None = None
    """For a use of CUDA; None for a file handle or a generator that the workers get."""
    is_a_generator: bool = False

    @property
    def is_shown(self) -> bool:
        return self.move is None or self.move.device.place is Place.GPU


_Search = Callable[[Loader], Iterator[Hazard]]


def worker_hazards(file: File) -> list[Hazard]:
    """Those that this file holds. They are judged from here, so they don't depend on which other files are checked."""
    users = [user for path in loaders_with_workers(file) if (user := file.project.file(path))]
    searches = [_cloned_generators] * bool(users and generators.may_be_made_in(file)) + [_moves_and_handles]
    holding = ((user, search) for user in users for search in searches if file.path in _holders(user, search))
    found = (each for user, search in holding for each in _caused_by(user, search))
    return [each for each in found if each.site.scope.module.file is file]


def exposures(module: ModuleScope, evaluator: Evaluator) -> Iterator[Exposure]:
    """Only in a package, and where the project has no loader that settles the count."""
    file = module.file
    is_in_a_package = (file.path.parent / "__init__.py").exists()
    for scope in module.nested.values() if is_in_a_package and not is_test_file(file) else ():
        if not isinstance(scope, ClassScope) or ("def __getitem__" not in scope.code and "def get" not in scope.code):
            continue
        with evaluator.question(scope):
            frame = evaluator.frame(module)
            dataset = Dataset(Instance(Class(scope, frame), None, None, SOMEWHERE), Ref(scope.node.name, frame))
            move = dataset.first_move if dataset.is_declared_as_one else None
            if (
                move
                and move.device.backends
                and move.ref.frame.scope.module is module
                and not _has_a_settled_loader(file, scope.name)
            ):
                yield Exposure(move, scope.name)


def _has_a_settled_loader(file: File, name: str) -> bool:
    """Whether some file of the program makes both the dataset and a loader."""
    project = file.project
    users = [file.path, *project.importers_naming(file.path, name)]
    makers = (
        project.scope(each) for each in users if "Loader" in project.code(each) and not holds_tests(project, each)
    )
    return any(any(each.calls_named({name})) for each in makers if each)


def _holders(user: File, search: _Search) -> set[Path]:
    def find() -> set[Path]:
        return {each.site.source.path for each in _caused_by(user, search)} if user.parses else set()

    return user.keep(("hazard holders", search), find)


def _caused_by(file: File, search: _Search) -> list[Hazard]:
    """It has its own evaluator, and one order of searches, so that the answer is the same whichever file asks."""

    def find() -> Iterator[Hazard]:
        if search is _cloned_generators:
            _caused_by(file, _moves_and_handles)
        evaluator = file.remember("evaluator of hazards", lambda: Evaluator(file))
        for loader in find_loaders(file.scope, evaluator):
            with evaluator.question(loader):
                yield from search(loader) if loader.has_workers and not loader.has_thread_workers else ()

    return file.remember(("worker hazards", search), lambda: [] if is_test_file(file) else list(find()))


def _cloned_generators(loader: Loader) -> Iterator[Hazard]:
    if loader.has_several_workers and not loader.option("worker_init_fn"):
        cloned = (each.cloned_generator for each in loader.datasets)
        yield from (Hazard(site, loader, is_a_generator=True) for site in cloned if site)


def _moves_and_handles(loader: Loader) -> Iterator[Hazard]:
    if not loader.starts_workers_by_spawning:
        initializer = loader.option("worker_init_fn")
        starting = reach.frames_for(initializer) if initializer else []
        moves = [(each.first_move, each.sample_frames) for each in loader.datasets]
        for move, roots in [*moves, (next(moves_in(starting), None), starting)]:
            if move is not None and (site := _reported_at(move, roots)):
                yield Hazard(site, loader, move)
        shared = filter(None, (each.shared_handle for each in loader.datasets))
        yield from (Hazard(each, loader) for each in shared if not handles.is_opened_again(each, starting))


def _reported_at(move: Move, roots: list[Frame]) -> Site | None:
    """A move in a general helper is right for its other callers, so the site is then the dataset's call to it."""
    sites = (ref.site for ref in reach.way_to(move.ref, roots))
    return next((site for site in sites if may_hold_worker_hazard(site.scope.module.file)), None)
