"""The language server, driven by a real client."""

import asyncio
import shutil
import sys

import pytest
import pytest_lsp
from command_line import TIMER, invoke
from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities
from support import write

pytestmark = pytest.mark.slow

SERVER = ClientServerConfig(server_command=[sys.executable, "-m", "torchlint", "--lsp"])
WITH_BROKEN_RULE = """
from torchlint import cli
from torchlint.analysis import triggers
from torchlint.engine import registry
from torchlint.rule import Rule, Severity
def check(module):
    print("a rule's own output")
    raise ValueError("broken")
rules = (*registry.installed_rules(), Rule("XX001", "broken", Severity.NOTE, "", check, triggers.mentions("boom")))
registry.installed_rules = lambda: rules
cli.main(["--lsp", "--ignore", "TL105"])
"""
WIDE = TIMER.replace('"é"', '"😀é"').replace("import torch\n", "import torch  # \u2028\f\n")


@pytest_lsp.fixture(config=ClientServerConfig(server_command=[sys.executable, "-c", WITH_BROKEN_RULE]))
async def client(lsp_client: LanguageClient, tmp_path):
    """It can't pull diagnostics."""
    notebooks = types.NotebookDocumentClientCapabilities(types.NotebookDocumentSyncClientCapabilities())
    capabilities = types.ClientCapabilities(notebook_document=notebooks)
    await lsp_client.initialize_session(types.InitializeParams(capabilities, root_uri=write(tmp_path, {}).as_uri()))
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
async def started_inside(tmp_path):
    """Editors start a server in the project's folder."""
    (root := tmp_path / "project").mkdir()
    client = pytest_lsp.make_test_lsp_client()
    await client.start_io(sys.executable, "-c", WITH_BROKEN_RULE, cwd=root)
    await client.initialize_session(types.InitializeParams(types.ClientCapabilities(), root_uri=root.as_uri()))
    yield client
    await client.shutdown_session()
    await client.stop()


@pytest_lsp.fixture(config=SERVER)
async def code(lsp_client: LanguageClient, tmp_path):
    capabilities = client_capabilities("visual-studio-code")
    capabilities.text_document.diagnostic = types.DiagnosticClientCapabilities()
    capabilities.workspace.diagnostics = types.DiagnosticWorkspaceClientCapabilities(refresh_support=True)
    lsp_client.feature(types.CLIENT_REGISTER_CAPABILITY)(lambda params: None)
    await lsp_client.initialize_session(types.InitializeParams(capabilities, root_uri=write(tmp_path, {}).as_uri()))
    yield
    await lsp_client.shutdown_session()


def opened(client, path, text):
    item = types.TextDocumentItem(path.as_uri(), "python", 1, text)
    client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    return path.as_uri()


def typed(client, uri, text, at=None):
    change = (
        types.TextDocumentContentChangePartial(at, text) if at else types.TextDocumentContentChangeWholeDocument(text)
    )
    client.text_document_did_change(
        types.DidChangeTextDocumentParams(types.VersionedTextDocumentIdentifier(2, uri), [change])
    )


async def shown(client, uri, codes):
    """Wait until these are what the editor shows."""

    async def arrival():
        while uri not in client.diagnostics or [each.code for each in client.diagnostics[uri]] != codes:
            await asyncio.sleep(0.02)

    await asyncio.wait_for(arrival(), 30)
    return client.diagnostics[uri]


async def actions(client, uri, at, only=None):
    params = types.CodeActionParams(types.TextDocumentIdentifier(uri), at, types.CodeActionContext([], only))
    return {each.title: each for each in await client.text_document_code_action_async(params)}


def applied(text, edits):
    lines = [each.encode("utf-16-le") for each in text.split("\n")]

    def offset(at):
        return sum(len(each) + 2 for each in lines[: at.line]) + 2 * at.character

    raw = text.encode("utf-16-le")
    for edit in reversed(edits):
        raw = raw[: offset(edit.range.start)] + edit.new_text.encode("utf-16-le") + raw[offset(edit.range.end) :]
    return raw.decode("utf-16-le")


def span(row, start, end):
    return types.Range(types.Position(row, start), types.Position(row, end))


async def test_unsaved_text_is_checked_explained_fixed_and_suppressed(client, tmp_path):
    uri = opened(client, tmp_path / "a.py", WIDE)
    (found,) = await shown(client, uri, ["TL101"])
    assert found.range == span(6, 11, 22)
    assert [each.location.range for each in found.related_information] == [span(3, 8, 19), span(4, 0, 9)]
    hover = await client.text_document_hover_async(
        types.HoverParams(types.TextDocumentIdentifier(uri), found.range.start)
    )
    assert hover.contents.value.startswith("# TL101 unsynchronized-timer") and "Why it matters" in hover.contents.value
    offered = await actions(client, uri, found.range)
    assert len(offered) == 3
    for action in offered.values():
        typed(client, uri, applied(WIDE, action.edit.changes[uri]))
        await shown(client, uri, [])
        typed(client, uri, WIDE)
        await shown(client, uri, ["TL101"])
    assert list(await actions(client, uri, span(0, 0, 0), ["source.fixAll"])) == ["torchlint: apply all safe fixes"]
    typed(client, uri, ".item()", span(4, 9, 9))
    await shown(client, uri, [])
    assert list(tmp_path.glob("*.py")) == []


async def test_an_unsafe_fix_says_so_and_is_no_part_of_fix_all(client, tmp_path):
    uri = opened(client, tmp_path / "a.py", "import torch\nrows = torch.rand(2)\nrows.cuda()\nprint(rows)\n")
    (found,) = await shown(client, uri, ["TL310"])
    fix, _ = (await actions(client, uri, found.range)).values()
    assert fix.title.endswith("(unsafe)") and not fix.is_preferred


async def test_other_files_and_settings_update_what_is_open(client, tmp_path):
    program = TIMER.replace("net(None)", "import tools\nnet(None)\ntools.finish()")
    waiting, idle = "import torch\ndef finish():\n    torch.cuda.synchronize()\n", "def finish():\n    pass\n"
    write(tmp_path, {"tools.py": idle, "a.py": program})
    uri = opened(client, tmp_path / "a.py", program)
    await shown(client, uri, ["TL101"])
    tools = opened(client, tmp_path / "tools.py", waiting)
    await shown(client, uri, [])
    client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(tools)))
    await shown(client, uri, ["TL101"])
    write(tmp_path, {"tools.py": waiting})
    await shown(client, uri, [])
    write(tmp_path, {"tools.py": idle})
    await shown(client, uri, ["TL101"])
    write(tmp_path, {"torchlint.toml": "ignore = ["})
    await shown(client, uri, [])
    assert "invalid TOML" in client.messages[-1].message
    write(tmp_path, {"torchlint.toml": "ignore = []"})
    await shown(client, uri, ["TL101"])


async def test_a_configuration_file_updates_what_is_open(client, tmp_path):
    program = (
        "import torch, torchvision, yaml\ncount = yaml.safe_load(open('run.yaml'))['workers']\n"
        "for batch in torch.utils.data.DataLoader(torchvision.datasets.ImageFolder('x'), num_workers=count):\n"
        "    batch[0].cuda().sum()\n"
    )
    uri = opened(client, write(tmp_path, {"run.yaml": "workers: 0\n"}) / "a.py", program)
    (found,) = await shown(client, uri, ["TL203"])
    assert found.related_information[-1].location == types.Location((tmp_path / "run.yaml").as_uri(), span(0, 9, 10))
    write(tmp_path, {"run.yaml": "workers: 12\n"})
    await shown(client, uri, [])


async def test_the_project_s_folder_may_be_deleted_moved_and_made_again(started_inside, tmp_path):
    """With no `.git`, only the editor's folder says where `tools` is imported from."""
    client, root = started_inside, tmp_path / "project"
    program = TIMER.replace("net(None)", "import tools\nnet(None)\ntools.finish()")

    def make_again():
        (root / "jobs").mkdir(parents=True)
        (root / "tools.py").write_text("import torch\ndef finish():\n    torch.cuda.synchronize()\n")
        created = types.FileEvent((root / "tools.py").as_uri(), types.FileChangeType.Created)
        client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([created]))

    shutil.rmtree(root)
    uri = opened(client, root / "jobs" / "a.py", program)
    await shown(client, uri, ["TL101"])
    make_again()
    await shown(client, uri, [])
    root.rename(tmp_path / "moved")
    make_again()
    typed(client, uri, program + "rows = torch.ones(2).cuda().cuda()\n")
    await shown(client, uri, ["TL301"])
    never_saved = types.TextDocumentItem("untitled:Untitled-1", "python", 1, TIMER)
    client.text_document_did_open(types.DidOpenTextDocumentParams(never_saved))
    (found,) = await shown(client, never_saved.uri, ["TL101"])
    assert (len(await actions(client, never_saved.uri, found.range)), client.messages) == (3, [])


async def test_nothing_ends_the_server_or_runs_the_code(client, tmp_path):
    program = f"open({str(tmp_path / 'ran')!r}, 'w')\n{TIMER}"
    uri = opened(client, tmp_path / "a.py", program)
    for end in range(0, len(program), 7):
        typed(client, uri, program[:end])
    typed(client, uri, program[:-2])
    await shown(client, uri, ["TL001"])
    typed(client, uri, program + "boom = 1\n")
    await shown(client, uri, [])
    assert "internal error in XX001" in client.messages[-1].message
    typed(client, uri, program)
    params = types.HoverParams(types.TextDocumentIdentifier(uri), types.Position(7, 10))
    client.protocol.send_request(types.TEXT_DOCUMENT_HOVER, params, msg_id="dropped")
    client.protocol.notify(types.CANCEL_REQUEST, types.CancelParams("dropped"))
    await shown(client, uri, ["TL101"])
    assert not (tmp_path / "ran").exists()


async def test_a_notebook_s_cells_are_one_program(client, tmp_path):
    texts = ["Notes", *TIMER.partition("began")[:1], "%%timeit\nnet(None)\n"]
    uris = [f"vscode-notebook-cell:{tmp_path}/a.ipynb#{number}" for number in range(3)]
    kinds = [types.NotebookCellKind.Markup, types.NotebookCellKind.Code, types.NotebookCellKind.Code]
    cells = [types.NotebookCell(kind, uri) for kind, uri in zip(kinds, uris, strict=True)]
    items = [types.TextDocumentItem(uri, "python", 1, text) for uri, text in zip(uris, texts, strict=True)]
    notebook = types.NotebookDocument((tmp_path / "a.ipynb").as_uri(), "jupyter-notebook", 1, cells)
    client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))
    (found,) = await shown(client, uris[2], ["TL101"])
    assert found.range == span(0, 0, 8)
    fixed = (await actions(client, uris[2], found.range))["torchlint: apply all safe fixes"].edit.changes
    assert applied(texts[2], fixed[uris[2]]).endswith("net(None)\ntorch.cuda.synchronize()\n")
    change = types.NotebookDocumentCellContentChanges(
        types.VersionedTextDocumentIdentifier(2, uris[1]), [types.TextDocumentContentChangePartial(span(2, 27, 34), "")]
    )
    event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(text_content=[change]))
    identifier = types.VersionedNotebookDocumentIdentifier(2, notebook.uri)
    client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(identifier, event))
    await shown(client, uris[2], [])


async def test_a_client_that_pulls_is_not_pushed_to(code, tmp_path):
    uri = opened(code, tmp_path / "a.py", TIMER)
    report = await code.text_document_diagnostic_async(
        types.DocumentDiagnosticParams(types.TextDocumentIdentifier(uri))
    )
    assert ([each.code for each in report.items], code.diagnostics) == (["TL101"], {})


def test_without_the_extra_one_message_says_what_to_install(tmp_path, monkeypatch):
    for name in [each for each in sys.modules if each.startswith(("torchlint.lsp", "lsprotocol"))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "lsprotocol", None)
    done = invoke(tmp_path, "--lsp")
    assert (done.exit_code, done.stderr.count("\n"), "[lsp]" in done.stderr) == (2, 1, True)
