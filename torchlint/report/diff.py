"""The changes that `--fix` would make, as a patch."""

from __future__ import annotations

import difflib
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from torchlint.display import Line
from torchlint.engine.places import shown_path

_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def patch(path: Path, before: bytes, after: bytes) -> Iterator[bytes]:
    """In the file's own bytes, so that `patch -p0` and `git apply -p0` take it."""
    name = os.fsencode(shown_path(path))
    escaped = re.sub(rb'[\x00-\x1f\x7f"\\]', lambda match: b"\\%03o" % match[0][0], name)
    name = b'"%s"' % escaped if escaped != name or b" " in name else name
    old, new = (io.BytesIO(each).readlines() for each in (before, after))
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, name, name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def for_terminal(content: bytes) -> Iterator[Line]:
    for raw in content.splitlines():
        line = raw.decode("utf-8", "replace").expandtabs(4)
        yield [(line, _STYLES.get(line[:1], ""))]
