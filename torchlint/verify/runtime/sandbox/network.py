"""What a job may reach outside itself: what name look-ups and the GPU driver need, and what the user allows."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import ipaddress
import os
import re
import socket
import stat
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..patching import wrap
from ..storing import add_note, read_notes

EVERYTHING = "all"
_DNS_PORT = 53
_SERVICES = (
    "/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve", "/run/systemd/userdb/*", "/var/lib/sss/pipes/nss",
    "/run/nslcd/socket", "/run/samba/winbindd/pipe", "/run/avahi-daemon/socket",
    "/run/nvidia-persistenced/socket", "/run/nvidia-fabricmanager/*",
)  # fmt: skip
"""The sockets that answer for names of hosts and users, and the GPU driver's."""
_PORTS = r"(?::(\d+)(?:-(\d+))?)?"
_HOST_AND_PORTS = re.compile(rf"(?:\[([^]]+)\]|([\w.-]+(?:/\d+)?)){_PORTS}")
_ALL_PORTS = range(1 << 16)
_unnoted_lookup = socket.getaddrinfo


class Endpoint(NamedTuple):
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int


def host_of(address: bytes | str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    host = ipaddress.ip_address(address.partition("%")[0] if isinstance(address, str) else address)
    return getattr(host, "ipv4_mapped", None) or host


class Allowance(NamedTuple):
    hosts: ipaddress.IPv4Network | ipaddress.IPv6Network | str
    """A range, or a name."""
    ports: range = _ALL_PORTS


def is_socket_path(text: str) -> bool:
    return text.startswith(("/", "@"))


def normalized(text: str) -> str:
    """A value of `--verify-allow-network`, with a path made absolute. Raises ValueError."""
    if text == EVERYTHING or text.startswith("@"):
        return text
    is_relative = os.path.exists(text) and stat.S_ISSOCK(os.stat(text).st_mode)
    if is_relative or text.startswith(("/", "./", "../", "~")):
        return os.path.realpath(os.path.expanduser(text))
    parse(text)
    return text


def parse(text: str) -> Allowance:
    """Raises ValueError unless this is a host or a range, with or without ports."""
    with contextlib.suppress(ValueError):
        return Allowance(ipaddress.ip_network(text, strict=False))
    match = _HOST_AND_PORTS.fullmatch(text)
    if match is None:
        raise ValueError(text)
    host, first, last = match[1] or match[2], match[3], match[4] or match[3]
    ports = range(int(first), int(last) + 1) if first else _ALL_PORTS
    if not ports or ports[-1] not in _ALL_PORTS:
        raise ValueError(text)
    is_name = match[2] and "/" not in host and re.search("[A-Za-z]", host)
    return Allowance(host.lower() if is_name else ipaddress.ip_network(host, strict=False), ports)


class Network:
    def __init__(self, allowed: list[str], folder: str, environment: Mapping[str, str]) -> None:
        self._folder = folder
        self.is_open = EVERYTHING in allowed
        self._hosts = [parse(each) for each in allowed if each != EVERYTHING and not is_socket_path(each)]
        self._paths = [each for each in allowed if is_socket_path(each)]
        mps = os.path.join(environment.get("CUDA_MPS_PIPE_DIRECTORY") or "/tmp/nvidia-mps", "*")
        self._services = [*_SERVICES, os.path.realpath(mps)]

    def allows_path(self, path: str) -> bool:
        is_allowed = any(path == each or path.startswith(each + os.sep) for each in self._paths)
        return self.is_open or is_allowed or any(fnmatch.fnmatchcase(path, each) for each in self._services)

    def allows(self, endpoint: Endpoint) -> bool:
        if self.is_open or (endpoint.port == _DNS_PORT and endpoint.host in _name_servers()):
            return True
        return any(self._holds(hosts, endpoint) for hosts, ports in self._hosts if endpoint.port in ports)

    def allows_name(self, name: str, port: int) -> bool:
        """Without a look-up where nothing is allowed."""
        if self.is_open or any(hosts == name.lower() and port in ports for hosts, ports in self._hosts):
            return True
        return bool(self._hosts) and any(self.allows(Endpoint(each, port)) for each in addresses_of(name))

    def _holds(self, hosts: ipaddress.IPv4Network | ipaddress.IPv6Network | str, endpoint: Endpoint) -> bool:
        if not isinstance(hosts, str):
            return endpoint.host in hosts
        # A large service answers each look-up with other addresses, so the job's own count too.
        return hosts in self._names_of(endpoint) or endpoint.host in addresses_of(hosts)

    def _names_of(self, endpoint: Endpoint) -> list[str]:
        return [name for name, address in read_notes(self._folder, "lookups") if host_of(address) == endpoint.host]

    def shown(self, endpoint: Endpoint) -> str:
        """As `--verify-allow-network` takes it, and by the name that the job asked for."""
        host = (self._names_of(endpoint) or [str(endpoint.host)])[-1]
        return f"[{host}]:{endpoint.port}" if ":" in host else f"{host}:{endpoint.port}"


def addresses_of(name: str) -> list[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    try:
        return [host_of(str(each[4][0])) for each in _unnoted_lookup(name, None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError):
        return []


@functools.cache
def _name_servers() -> set[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    found = []
    with contextlib.suppress(OSError), open("/etc/resolv.conf", "rb") as file:
        found = re.findall(rb"^nameserver\s+([\da-fA-F.:]+)", file.read(), re.MULTILINE)
    return {host_of(each.decode()) for each in found or [b"127.0.0.1"]}


def note_lookups(folder: str) -> None:
    """In the job: the kernel sees only addresses, and users know names."""
    noted: set[tuple[str, str]] = set()

    def look_up(original: Callable[..., Any], host: Any, *args: Any, **kwargs: Any) -> Any:
        found = original(host, *args, **kwargs)
        for pair in {(os.fsdecode(host).lower(), each[4][0]) for each in found if host} - noted:
            noted.add(pair)
            add_note(folder, "lookups", pair)
        return found

    wrap(socket, "getaddrinfo", look_up)
