"""The protocol's requests and notifications. Checks run on one other thread, so that typing is never held up."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchlint import __version__
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.outcome import describe_failure
from torchlint.engine.settings import Configuration
from torchlint.errors import UsageError
from torchlint.lsp.answers import Checked
from torchlint.lsp.documents import Document, open_documents, path_of
from torchlint.lsp.session import Session
from torchlint.project import configuration
from torchlint.source import discovery

FIX_ALL = "source.fixAll.torchlint"
_POLL_SECONDS = 2.0
_PAUSE_SECONDS = 0.3
"""The other open files are checked again only once typing pauses."""
_WATCHED = f"**/*.{{{','.join(each[1:] for each in (*discovery.SUFFIXES, *configuration.SUFFIXES))}}}"
_NOTEBOOKS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithNotebook("*", [types.NotebookCellLanguage("python")])], save=True
)

T = TypeVar("T")


class Server(LanguageServer):
    def __init__(self, session: Session) -> None:
        super().__init__("torchlint", __version__, notebook_document_sync=_NOTEBOOKS)
        self.session = session
        self.folder = Path(os.sep)
        self.documents: dict[Path, Document] = {}
        self.is_pulled = False
        self._worker = ThreadPoolExecutor(1)
        self._checks: dict[Path, asyncio.Future[Checked]] = {}
        self._published: set[str] = set()
        self._said: set[str] = set()
        self._updating: asyncio.Task[None] | None = None
        self._polling: asyncio.Task[None] | None = None
        self._edited: dict[Path, None] = {}

    def in_worker(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._worker, work, *arguments)

    @property
    def contents(self) -> dict[Path, bytes]:
        return {path: each.content for path, each in self.documents.items()}

    def note_edits(self) -> None:
        before, self.documents = self.documents, open_documents(self.workspace, self.folder)
        self._edited |= {path: None for path, each in self.documents.items() if before.get(path) != each}
        self._start_again()

    def note_disk_change(self) -> None:
        self.in_worker(self.session.reset)
        self._said.clear()
        self._start_again()

    def _start_again(self) -> None:
        """A check that hasn't begun is of text that is gone."""
        for check in self._checks.values():
            check.cancel()
        self._checks.clear()
        if self._updating is not None:
            self._updating.cancel()
        self._updating = asyncio.create_task(self._update())

    async def _update(self) -> None:
        shown = {part.uri for each in self.documents.values() for part in each.parts}
        for uri in self._published - shown:
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        self._published &= shown
        edited = [path for path in self._edited if path in self.documents]
        for path in edited:
            self._publish(await self.checked(path))
        self._edited.clear()
        self.in_worker(self.session.tidy)
        await asyncio.sleep(_PAUSE_SECONDS)
        others = [path for path in self.documents if path not in edited]
        for path in others:
            self._publish(await self.checked(path))
        if others and self.is_pulled:
            self.workspace_diagnostic_refresh(None)

    def _publish(self, checked: Checked) -> None:
        """A client that pulls does so for files, and not for cells."""
        for part in (each for each in checked.document.parts if each.cell or not self.is_pulled):
            found = [checked.shown(each) for each in checked.in_part(part.uri)]
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(part.uri, found, part.version))
            self._published.add(part.uri)

    async def checked(self, path: Path) -> Checked:
        """For the text as it is when this returns."""
        while True:
            if path not in self._checks:
                self._checks[path] = asyncio.ensure_future(self._check(self.documents[path]))
            check = self._checks[path]
            await asyncio.wait([check])  # a cancelled request leaves the check to others
            if self._checks.get(path) is check or path not in self.documents:
                return check.result()

    async def _check(self, document: Document) -> Checked:
        found: list[Diagnostic] = []
        try:
            outcome = await self.in_worker(self.session.check, document.path, self.contents)
            found, problems = outcome.diagnostics, outcome.failures
        except UsageError as error:
            problems = [str(error)]
        except Exception as error:  # the other files must still be checked
            problems = [describe_failure(document.path, error)]
        for problem in set(problems) - self._said:
            self._said.add(problem)
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"torchlint: {problem}"))
        return Checked(document, found, self.workspace.position_codec)

    async def checked_part(self, uri: str) -> Checked | None:
        holding = (path for path, each in self.documents.items() if any(part.uri == uri for part in each.parts))
        path = next(holding, None)
        return await self.checked(path) if path else None

    def poll_disk(self) -> None:
        async def poll() -> None:
            while True:
                if await self.in_worker(self.session.has_changed_on_disk):
                    self.note_disk_change()
                await asyncio.sleep(_POLL_SECONDS)

        self._polling = asyncio.create_task(poll())


def _can(server: Server, *names: str) -> bool:
    value: Any = server.client_capabilities
    for name in names:
        value = getattr(value, name, None)
    return bool(value)


def _initialize(ls: Server, params: types.InitializeParams) -> None:
    # Kept by name: a process's working folder is lost when it is deleted, and follows it when it is moved.
    with contextlib.suppress(FileNotFoundError):
        ls.folder = Path(ls.workspace.root_path or ".").absolute()
    ls.session.work_in(ls.folder)
    # One that pulls, but can't be told when to, would miss a change to another file.
    ls.is_pulled = _can(ls, "text_document", "diagnostic") and _can(ls, "workspace", "diagnostics", "refresh_support")
    if ls.is_pulled:
        options = types.DiagnosticOptions(True, False, identifier="torchlint")
        ls.feature(types.TEXT_DOCUMENT_DIAGNOSTIC, options)(_diagnostics)


def _initialized(ls: Server, params: types.InitializedParams) -> None:
    if _can(ls, "workspace", "did_change_watched_files", "dynamic_registration"):
        options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(_WATCHED)])
        registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        ls.client_register_capability(types.RegistrationParams([registration]))
    ls.poll_disk()


def _files_changed(ls: Server, params: types.DidChangeWatchedFilesParams) -> None:
    """A running job writes files all the time. Changes are left to the poll, which knows what was read."""
    paths = (path_of(each.uri, ls.folder) for each in params.changes if each.type != types.FileChangeType.Changed)
    is_seen = (each for each in paths if discovery.SKIPPED_FOLDERS.isdisjoint(each.parts))
    if any(each.suffix != ".json" and each not in ls.documents for each in is_seen):
        ls.note_disk_change()


async def _diagnostics(ls: Server, params: types.DocumentDiagnosticParams) -> types.RelatedFullDocumentDiagnosticReport:
    uri = params.text_document.uri
    checked = await ls.checked_part(uri)
    is_pushed = checked is None or checked.document.parts[0].cell is not None
    found = [] if checked is None or is_pushed else [checked.shown(each) for each in checked.in_part(uri)]
    return types.RelatedFullDocumentDiagnosticReport(found)


async def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    checked = await ls.checked_part(params.text_document.uri)
    found = checked.at(params.text_document.uri, types.Range(params.position, params.position)) if checked else []
    return checked.hover(found) if checked and found else None


async def _actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, only = params.text_document.uri, params.context.only
    if (checked := await ls.checked_part(uri)) is None:
        return []
    contents, lines = ls.contents, types.Range(types.Position(params.range.start.line, 0), params.range.end)
    here = checked.at(uri, params.range) or checked.at(
        uri, types.Range(lines.start, types.Position(lines.end.line, 2**30))
    )

    def is_wanted(kind: str) -> bool:
        return not only or any(f"{kind}.".startswith(f"{each}.") for each in only)

    def quick_fix(title: str, about: Diagnostic, *, is_preferred: bool = False) -> types.CodeAction:
        kind, edit = types.CodeActionKind.QuickFix, checked.edit(about.edits)
        return types.CodeAction(title, kind, [checked.shown(about)], is_preferred=is_preferred, edit=edit)

    actions = []
    for each in here if is_wanted(types.CodeActionKind.QuickFix.value) else ():
        if each.fix:
            title = f"{each.code}: {each.fix.title}{'' if each.fix.is_safe else ' (unsafe)'}"
            actions.append(quick_fix(title, each, is_preferred=each.fix.is_safe))
        if (suppressed := await ls.in_worker(ls.session.suppressing, each, contents)).fix:
            actions.append(quick_fix(f"{each.code}: add a suppression comment", suppressed))
    if is_wanted(FIX_ALL) and (only or here) and any(each.is_fixable() for each in checked.diagnostics):
        content = await ls.in_worker(ls.session.fixed, checked.document.path, contents)
        actions.append(types.CodeAction("torchlint: apply all safe fixes", FIX_ALL, edit=checked.replacement(content)))
    return actions


def serve(settings: Configuration, baseline: Path | None) -> None:
    server = Server(Session(settings, baseline))
    for method in (
        types.TEXT_DOCUMENT_DID_OPEN,
        types.TEXT_DOCUMENT_DID_CHANGE,
        types.TEXT_DOCUMENT_DID_SAVE,
        types.TEXT_DOCUMENT_DID_CLOSE,
        types.NOTEBOOK_DOCUMENT_DID_OPEN,
        types.NOTEBOOK_DOCUMENT_DID_CHANGE,
        types.NOTEBOOK_DOCUMENT_DID_SAVE,
        types.NOTEBOOK_DOCUMENT_DID_CLOSE,
    ):
        server.feature(method)(lambda ls, params: ls.note_edits())
    server.feature(types.INITIALIZE)(_initialize)
    server.feature(types.INITIALIZED)(_initialized)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_files_changed)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix, FIX_ALL]))(
        _actions
    )
    protocol, sys.stdout = sys.stdout.buffer, sys.stderr  # what a rule prints must not reach the editor
    gc.disable()
    server.start_io(sys.stdin.buffer, protocol)
