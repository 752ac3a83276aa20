"""Keeping the hooks and the redirect in a Python that a shell starts with a `PYTHONPATH` of its own."""

from __future__ import annotations

import contextlib
import glob
import os
import shlex
import shutil

from torchlint.verify.runtime.storing import FOLDER_VARIABLE

# The program is looked up when it is called, since the launcher may have activated another environment by then.
_SHIM = """#!/bin/sh
folder={folder}
search=":$PATH:"
while [ "$search" != "${{search#*":$folder/bin:"}}" ]; do
    search="${{search%%":$folder/bin:"*}}:${{search#*":$folder/bin:"}}"
done
search="${{search#:}}"
program=$(PATH="${{search%:}}"; command -v "${{0##*/}}") || {{ echo "${{0##*/}}: not found" >&2; exit 127; }}
case ":$PYTHONPATH:" in *":$folder/boot:"*) ;; *) export PYTHONPATH="$folder/boot${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
export {variable}="$folder"
exec "$program" "$@"
"""


# Bash runs this before each command, so it also holds after an environment has been activated.
_BASH_START = """_torchlint_folder={folder}
_torchlint_restore() {{
    [[ ":${{PYTHONPATH-}}:" == *":$_torchlint_folder/boot:"* ]] ||
        export PYTHONPATH="$_torchlint_folder/boot${{PYTHONPATH:+:$PYTHONPATH}}"
    [[ "$PATH" == "$_torchlint_folder/bin:"* ]] || PATH="$_torchlint_folder/bin:$PATH"
}}
{inherited}
set -o functrace
trap '{{ _torchlint_restore; }} 2>/dev/null' DEBUG
"""


def write_bash_start(folder: str, inherited: str | None) -> str:
    """A file for `BASH_ENV`."""
    path = os.path.join(folder, "bash_start")
    with open(path, "wb") as file:
        earlier = f". {shlex.quote(inherited)}" if inherited else ""
        file.write(os.fsencode(_BASH_START.format(folder=shlex.quote(folder), inherited=earlier)))
    return path


def write_shims(folder: str, python: str, search: str) -> str:
    """A folder for `PATH`, which puts the variables back for Python and for its scripts, such as `torchrun`."""
    shims = os.path.join(folder, "bin")
    os.mkdir(shims)
    if os.name != "posix":
        return shims
    shim = os.path.join(folder, "shim")
    with open(os.open(shim, os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
        file.write(os.fsencode(_SHIM.format(folder=shlex.quote(folder), variable=FOLDER_VARIABLE)))
    beside = filter(_starts_python, glob.glob(os.path.join(glob.escape(os.path.dirname(python)), "*")))
    for name in {"python", "python3", *map(os.path.basename, beside)}:
        if shutil.which(name, path=search):
            os.symlink(shim, os.path.join(shims, name))
    return shims


def _starts_python(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(256)
        return os.path.basename(path).startswith("python") or (start.startswith(b"#!") and b"python" in start)
    return False
