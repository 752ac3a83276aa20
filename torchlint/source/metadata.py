"""Giving a new file all that an old one has besides its content."""

from __future__ import annotations

import errno
import os
import stat
from pathlib import Path


def copy_metadata(old: Path, new: Path) -> bool:
    """Whether `new` got the owner, the mode and just the extended attributes of `old`. An ACL is one of those.

    `shutil.copystat` hides what it couldn't copy, and leaves the ACL that a new file gets from its folder.
    """
    if not hasattr(os, "listxattr"):  # only on Linux can Python read them
        return False
    try:
        status, wanted, present = old.stat(), _attributes(old), _attributes(new)
        os.chown(new, status.st_uid, status.st_gid)
        for name in present.keys() - wanted.keys():
            os.removexattr(new, name)
        for name, value in wanted.items() - present.items():
            os.setxattr(new, name, value)
        os.chmod(new, stat.S_IMODE(status.st_mode))
    except OSError:  # only root may give a file away, or set some attributes
        return False
    return True


def _attributes(path: Path) -> dict[str, bytes]:
    try:
        names = os.listxattr(path)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(path, name) for name in names}
