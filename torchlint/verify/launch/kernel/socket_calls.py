"""Deciding a job's system calls that reach other sockets: only its own, and what `Network` allows."""

from __future__ import annotations

import errno
import functools
import os
import socket
import struct
import time
from collections.abc import Callable

from torchlint.verify.launch.kernel import connections
from torchlint.verify.launch.kernel.connections import LISTENING, Row
from torchlint.verify.launch.kernel.file_calls import FileCalls, resolved
from torchlint.verify.launch.kernel.seccomp import ALLOW, AnyBit, Call, OneOf, Rule
from torchlint.verify.runtime.sandbox.denials import Denial, Denied
from torchlint.verify.runtime.sandbox.network import Endpoint, Network, host_of

_LINUX_FAMILIES = range(64)
_NETLINK = 16
_KNOWN_FAMILIES = (socket.AF_INET, socket.AF_INET6, 1, _NETLINK)
_LONGEST_ADDRESS = 128
_MESSAGE = struct.Struct("PI52x")
"""The address in a `struct mmsghdr`, which starts with a `struct msghdr`."""
_MOST_MESSAGES = 1024
_POLL_SECONDS, _TABLE_SECONDS = 0.01, 0.25


def _protocol(call: Call) -> str:
    return os.getxattr(f"/proc/{call.thread}/fd/{call.integer(0)}", "system.sockprotoname").rstrip(b"\0").decode()


def _unix_name(address: bytes) -> str:
    name = address[2:]
    return os.fsdecode(name.replace(b"\0", b"@") if name.startswith(b"\0") else name.partition(b"\0")[0])


def _endpoint(address: bytes) -> Endpoint:
    is_version_6 = struct.unpack_from("H", address)[0] == socket.AF_INET6
    host = host_of(address[8:24] if is_version_6 else address[4:8])
    loopback = "::1" if host.version == 6 else "127.0.0.1"
    return Endpoint(host_of(loopback) if host.is_unspecified else host, int.from_bytes(address[2:4], "big"))


class SocketCalls:
    def __init__(self, network: Network, files: FileCalls, folder: str, deny: Callable[[Denial], None]) -> None:
        self._network, self._files, self._deny = network, files, deny
        self._scratch = os.path.join(folder, "")
        self._own_paths: set[str] = set()
        self._own_inodes: set[int] = set()
        self._connected_at: dict[int, float] = {}
        """When the job last connected to each port of its own."""

    def rules(self) -> dict[str, Rule]:
        if self._network.is_open:
            return {"bind": Rule(self._bind)}
        unknown = tuple(each for each in _LINUX_FAMILIES if each not in _KNOWN_FAMILIES)
        return {
            "socket": Rule(lambda _: errno.EAFNOSUPPORT, OneOf(0, unknown)),
            "bind": Rule(self._bind),
            "connect": Rule(self._connect),
            "sendto": Rule(lambda call: self._send(call, [(call.arguments[4], call.integer(5))]), AnyBit(5)),
            "sendmsg": Rule(lambda call: self._send_messages(call, 1)),
            "sendmmsg": Rule(lambda call: self._send_messages(call, min(call.integer(2), _MOST_MESSAGES))),
            "accept": Rule(self._accept),
            "accept4": Rule(self._accept),
        }

    def _refuse(self, target: str) -> int:
        self._deny(Denial(Denied.CONNECTION, target))
        return errno.ECONNREFUSED

    def _are_own(self, inodes: set[int]) -> bool:
        if not inodes <= self._own_inodes:
            self._own_inodes = connections.own_inodes()
        return inodes <= self._own_inodes

    def _bind(self, call: Call) -> int:
        address = call.read(call.arguments[1], min(call.integer(2), _LONGEST_ADDRESS))
        if struct.unpack_from("H", address)[0] != socket.AF_UNIX or address[2:3] in (b"", b"\0"):
            return ALLOW
        path = resolved(call.thread, _unix_name(address), follow=False)
        if os.path.lexists(path):
            return errno.EADDRINUSE
        if not path.startswith(self._scratch):
            self._own_paths.add(path)
        return self._files.decide_new(path)

    def _connect(self, call: Call) -> int | Callable[[], int]:
        address = call.read(call.arguments[1], min(call.integer(2), _LONGEST_ADDRESS))
        family = struct.unpack_from("H", address)[0]
        if family == socket.AF_UNSPEC:  # this disconnects
            return ALLOW
        if family in (socket.AF_INET, socket.AF_INET6):
            return functools.partial(self._connect_to_port, call, address)
        return self._decide(call, address)

    def _connect_to_port(self, call: Call, address: bytes) -> int:
        protocol, endpoint = _protocol(call), _endpoint(address)
        decision = self._decide(call, address)
        if decision != ALLOW and protocol.startswith("UDP"):
            # Programs connect such a socket only to learn their own address, so they get one that can't send.
            host = f"::ffff:{endpoint.host}" if protocol == "UDPv6" and endpoint.host.version == 4 else endpoint.host
            with socket.socket(socket.AF_INET6 if protocol == "UDPv6" else socket.AF_INET, socket.SOCK_DGRAM) as mute:
                if error := mute.connect_ex((str(host), endpoint.port)):
                    return error
                mute.shutdown(socket.SHUT_WR)
                mute.setblocking(_blocks(call))
                call.replace_descriptor(call.integer(0), mute.fileno())
            call.succeed()
        return decision

    def _send_messages(self, call: Call, count: int) -> int | Callable[[], int]:
        headers = call.read(call.arguments[1], count * _MESSAGE.size).ljust(count * _MESSAGE.size, b"\0")
        return self._send(call, list(_MESSAGE.iter_unpack(headers)))

    def _send(self, call: Call, places: list[tuple[int, int]]) -> int | Callable[[], int]:
        addresses = {call.read(pointer, min(size, _LONGEST_ADDRESS)) for pointer, size in places if pointer and size}
        return (lambda: max(self._decide(call, each) for each in addresses)) if addresses else ALLOW

    def _decide(self, call: Call, address: bytes) -> int:
        family = struct.unpack_from("H", address)[0]
        if family == socket.AF_UNIX:
            return self._decide_unix(call, address)
        if family == _NETLINK:  # the job has no privilege to do more than ask
            return ALLOW
        endpoint, is_stream = _endpoint(address), not _protocol(call).startswith("UDP")
        if self._network.allows(endpoint):
            self._connected_at[endpoint.port] = time.monotonic()
            return ALLOW
        if not connections.is_this_machine(endpoint.host):
            return self._refuse(self._network.shown(endpoint))
        rows = connections.rows("tcp" if is_stream else "udp", port=endpoint.port)
        receivers = {e.inode for e in rows if e.receives_at(endpoint) and (e.state == LISTENING or not is_stream)}
        if not receivers:  # as the kernel would answer, but nothing can start listening meanwhile
            return errno.ECONNREFUSED
        if not self._are_own(receivers):
            return self._refuse(self._network.shown(endpoint))
        self._connected_at[endpoint.port] = time.monotonic()
        return ALLOW

    def _decide_unix(self, call: Call, address: bytes) -> int:
        name = _unix_name(address)
        if address[2:3] == b"\0":
            inodes = connections.abstract_inodes(name)
            if not inodes:
                return errno.ECONNREFUSED
            return ALLOW if self._network.allows_path(name) or self._are_own(inodes) else self._refuse(name)
        path = resolved(call.thread, name, follow=True)
        if path.startswith(self._scratch) or path in self._own_paths or self._network.allows_path(path):
            return ALLOW
        return self._refuse(path) if os.path.exists(path) else errno.ENOENT

    def _accept(self, call: Call) -> int | Callable[[], int]:
        """Outsiders don't know of the job's Unix sockets, but they do come to a usual port."""
        return functools.partial(self._accept_own, call) if "TCP" in _protocol(call) else ALLOW

    def _accept_own(self, call: Call) -> int:
        """The kernel would take whoever comes first, so the call is held until that is known."""
        inode, blocks = os.stat(f"/proc/{call.thread}/fd/{call.integer(0)}").st_ino, _blocks(call)
        while call.is_waiting():
            asked = time.monotonic()
            listener = next((each for each in connections.rows("tcp", inode=inode) if each.state == LISTENING), None)
            if listener is None:
                return ALLOW
            if listener.queued:
                return self._decide_peers(listener)
            if not blocks:
                return errno.EAGAIN
            while time.monotonic() < asked + _TABLE_SECONDS:
                time.sleep(_POLL_SECONDS)
                if _has_a_signal(call):
                    return ALLOW  # the kernel then interrupts the call as usual
                if self._connected_at.get(listener.local.port, 0) > asked - _POLL_SECONDS:
                    break
        return errno.EINTR

    def _decide_peers(self, listener: Row) -> int:
        port = listener.local.port
        rows = connections.rows("tcp", port=port)
        for peer in (each.remote for each in rows if each.awaits_accept and listener.receives_at(each.local)):
            senders = {each.inode for each in rows if each.local == peer} - {0}
            is_own = self._are_own(senders) if senders else port in self._connected_at  # it may have closed already
            is_allowed = self._network.allows(Endpoint(peer.host, port))
            if not is_allowed and not (is_own and connections.is_this_machine(peer.host)):
                self._deny(Denial(Denied.VISITOR, str(peer.host)))
                time.sleep(_TABLE_SECONDS)  # it stays in the queue, so a server asks again at once
                return errno.ECONNABORTED
        return ALLOW


def _blocks(call: Call) -> bool:
    return not int(call.detail(f"fdinfo/{call.integer(0)}", "flags"), 8) & os.O_NONBLOCK


def _has_a_signal(call: Call) -> bool:
    own, shared, blocked = (int(call.detail("status", name), 16) for name in ("SigPnd", "ShdPnd", "SigBlk"))
    return bool((own | shared) & ~blocked)
