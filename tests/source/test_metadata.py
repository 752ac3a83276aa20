"""A file that is written keeps its extended attributes and its ACL, and gains none."""

import errno
import os
import struct

import pytest
from command_line import CHAIN, invoke
from support import write

from torchlint.source.rewriting import write_atomically

pytestmark = pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs extended attributes")
ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"


def acl_for(user):
    """`u::rw, u:USER:rw, g::r, m::rw, o::-`, as the kernel stores it."""
    entries = [(0x01, 6, -1), (0x02, 6, user), (0x04, 4, -1), (0x10, 6, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)


def give(path, attributes):
    try:
        for name, value in attributes.items():
            os.setxattr(path, name, value)
    except OSError as error:
        pytest.skip(f"the file system refuses {name}: {error.strerror}")
    return path


def metadata(path):
    status = path.stat()
    return status.st_mode, status.st_uid, status.st_gid, {name: os.getxattr(path, name) for name in os.listxattr(path)}


def failing(number):
    def call(*_):
        raise OSError(number, os.strerror(number))

    return call


@pytest.mark.parametrize("own", [{}, {"user.origin": b"lab\0", "user.empty": b""}, {ACCESS: acl_for(1234)}])
@pytest.mark.parametrize("inherited", [{}, {DEFAULT: acl_for(4321)}])
def test_a_replaced_file_has_just_what_it_had(tmp_path, own, inherited):
    path = give(write(tmp_path, {"a.py": "old"}) / "a.py", own)
    give(tmp_path, inherited)
    before = metadata(path)
    with path.open() as reader:
        write_atomically(path, b"new")
        assert (reader.read(), path.read_text(), metadata(path)) == ("old", "new", before)


@pytest.mark.parametrize(
    ("flags", "name"),
    [(["--fix"], "a.py"), (["--add-ignore"], "a.py"), (["--write-baseline", "--baseline", "known.json"], "known.json")],
)
def test_each_command_that_writes_keeps_them(tmp_path, flags, name):
    invoke(write(tmp_path, {"a.py": ""}), "--write-baseline", "--baseline", "known.json")
    path = give(write(tmp_path, {"a.py": CHAIN}) / name, {"user.origin": b"lab", ACCESS: acl_for(1234)})
    content, before = path.read_bytes(), metadata(path)
    assert invoke(tmp_path, "--select", "TL301", *flags).exit_code == 0
    assert (path.read_bytes() != content, metadata(path)) == (True, before)


def test_a_new_file_gets_what_its_folder_gives(tmp_path):
    (give(tmp_path, {DEFAULT: acl_for(4321)}) / "plain").touch()
    write_atomically(tmp_path / "new", b"new")
    assert metadata(tmp_path / "new") == metadata(tmp_path / "plain")


@pytest.mark.parametrize("refused", ["chown", "setxattr", "getxattr", None])
def test_what_cannot_be_copied_is_kept_by_writing_in_place(tmp_path, monkeypatch, refused):
    path = give(write(tmp_path, {"a.py": "longer"}) / "a.py", {"user.origin": b"lab"})
    before = metadata(path), path.stat().st_ino, sorted(tmp_path.iterdir())
    with monkeypatch.context() as patch:
        if refused:
            patch.setattr(os, refused, failing(errno.EPERM))
        else:
            patch.delattr(os, "listxattr")  # as on macOS and Windows
        write_atomically(path, b"new")
    assert (path.read_text(), metadata(path), path.stat().st_ino, sorted(tmp_path.iterdir())) == ("new", *before)


def test_a_file_system_without_attributes_is_still_written_atomically(tmp_path, monkeypatch):
    path = write(tmp_path, {"a.py": "old"}) / "a.py"
    monkeypatch.setattr(os, "listxattr", failing(errno.ENOTSUP))
    with path.open() as reader:
        write_atomically(path, b"new")
        assert (reader.read(), path.read_text()) == ("old", "new")
