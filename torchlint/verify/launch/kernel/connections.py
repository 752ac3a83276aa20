"""The machine's sockets as `/proc` lists them, and which of them are the job's."""

from __future__ import annotations

import contextlib
import glob
import ipaddress
import os
import socket
import struct
from typing import NamedTuple

from torchlint.verify.runtime.sandbox import processes
from torchlint.verify.runtime.sandbox.network import Endpoint, host_of

LISTENING = 10
_ESTABLISHED, _CLOSE_WAIT = 1, 8


class Row(NamedTuple):
    local: Endpoint
    remote: Endpoint
    state: int
    queued: int
    """For a listener, the connections that wait to be accepted."""
    inode: int

    @property
    def awaits_accept(self) -> bool:
        return not self.inode and self.state in (_ESTABLISHED, _CLOSE_WAIT)

    def receives_at(self, endpoint: Endpoint) -> bool:
        is_any_host = self.local.host.is_unspecified and self.local.host.version >= endpoint.host.version
        return self.local.port == endpoint.port and (is_any_host or self.local.host == endpoint.host)


def _lines(table: str) -> list[list[bytes]]:
    with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{table}", "rb") as file:
        return [line.split() for line in file.read().splitlines()[1:]]
    return []


def _endpoint(field: bytes) -> Endpoint:
    digits, _, port = field.partition(b":")
    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
    return Endpoint(host_of(struct.pack(f"={len(words)}I", *words)), int(port, 16))


def rows(protocol: str, *, port: int | None = None, inode: int | None = None) -> list[Row]:
    """Those of `tcp` or `udp` with this port at either end, or with this inode."""
    ending = b":%04X" % (port or 0)
    return [
        Row(_endpoint(each[1]), _endpoint(each[2]), int(each[3], 16), int(each[4][-8:], 16), int(each[9]))
        for each in (*_lines(protocol), *_lines(f"{protocol}6"))
        if (int(each[9]) == inode if port is None else each[1].endswith(ending) or each[2].endswith(ending))
    ]


def abstract_inodes(name: str) -> set[int]:
    """The Unix sockets with this name, which starts with `@`."""
    return {int(each[6]) for each in _lines("unix") if b" ".join(each[7:]) == os.fsencode(name)} - {0}


def own_inodes() -> set[int]:
    found = set()
    for link in (each for process in processes.descendants() for each in glob.glob(f"/proc/{process}/fd/*")):
        with contextlib.suppress(OSError):
            if (target := os.readlink(link)).startswith("socket:["):
                found.add(int(target[8:-1]))
    return found


def is_this_machine(host: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    if host.is_loopback or host.is_multicast:
        return host.is_loopback
    if host.version == 6:  # binding a link-local address would need its interface
        with contextlib.suppress(FileNotFoundError), open("/proc/net/if_inet6", encoding="ascii") as own:
            return host.packed.hex() in own.read().split()
        return False
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind((str(host), 0))
        return True
    return False
