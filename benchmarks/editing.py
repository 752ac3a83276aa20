"""Measure the language server on one file: the wait after an edit, and memory over many edits.

The wait is compared with a cold run of a fixed release, which a quicker start-up can't make look longer.
The edits insert, rename and delete a line in the file's longest function. Needs Linux, and the `lsp` extra.
"""

import argparse
import ast
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from speed_tools import RELEASE, ROOT, Tools

COMMAND = [sys.executable, "-m", "torchlint", "--no-cache"]


class Client:
    def __init__(self, root: Path) -> None:
        self.server = subprocess.Popen([*COMMAND, "--lsp"], cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.send("initialize", {"capabilities": {}, "rootUri": root.as_uri()}, id=1)
        self.send("initialized", {})

    def send(self, method: str, params: dict, **more: int) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.server.stdin.flush()

    def wait_for_diagnostics(self) -> None:
        while True:
            headers = dict(line.split(b": ") for line in iter(self.server.stdout.readline, b"\r\n"))
            if b"publishDiagnostics" in self.server.stdout.read(int(headers[b"Content-Length"])):
                return

    def megabytes(self) -> float:
        return int(Path(f"/proc/{self.server.pid}/statm").read_text().split()[1]) * 4096 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("file", type=Path, help="within the root")
    parser.add_argument("--edits", type=int, default=1000)
    parser.add_argument("--environments", type=Path, default=ROOT / "build" / "speed", help="as for speed.py")
    options = parser.parse_args()
    root, path = options.root.resolve(), (options.root / options.file).resolve()
    tools = Tools(options.environments)
    cold = statistics.median(tools.run("released", [path], root).wall for _ in range(5))
    text = path.read_text("utf-8")
    functions = (each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.FunctionDef))
    last = max(functions, key=lambda each: each.end_lineno - each.lineno).body[-1]
    lines, client = text.split("\n"), Client(root)
    document = {"uri": path.as_uri(), "languageId": "python", "version": 0, "text": text}
    client.send("textDocument/didOpen", {"textDocument": document})
    client.wait_for_diagnostics()
    waits, memory = [], []
    for version in range(1, options.edits + 1):
        added = [f"{' ' * last.col_offset}count_{version} = {version}"] * bool(version % 5)
        edited = "\n".join([*lines[: last.lineno - 1], *added, *lines[last.lineno - 1 :]])
        change = {"textDocument": {"uri": path.as_uri(), "version": version}, "contentChanges": [{"text": edited}]}
        began = time.perf_counter()
        client.send("textDocument/didChange", change)
        client.wait_for_diagnostics()
        waits.append(time.perf_counter() - began)
        memory.append(client.megabytes())
    client.server.kill()
    wait, early = statistics.median(waits), memory[len(memory) // 10 - 1]
    print(
        f"{len(lines)} lines: an edit takes {wait:.3f} s, {wait / cold:.3f} of a cold run of {RELEASE} ({cold:.2f} s)"
    )
    print(f"{early:.0f} MB after {len(memory) // 10} edits, {memory[-1]:.0f} MB after {len(memory)}")
    return int(wait > 0.08 * cold or memory[-1] > 1.2 * early)


if __name__ == "__main__":
    sys.exit(main())
