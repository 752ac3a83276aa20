"""A mock of a service outside the job, on loopback and on Unix sockets of its own."""

import contextlib
import os
import socket
import tempfile


class Service:
    def __init__(self, folder):
        self.path, self.abstract = os.path.join(folder, "socket"), f"\0{folder}"
        self._streams = [socket.create_server(("127.0.0.1", 0)), *(socket.socket(socket.AF_UNIX) for _ in range(2))]
        for each, name in zip(self._streams[1:], (self.path, self.abstract), strict=True):
            each.bind(name)
            each.listen()
        self._datagrams = socket.socket(type=socket.SOCK_DGRAM)
        self._datagrams.bind(("127.0.0.1", 0))
        self.port, self.udp_port = self._streams[0].getsockname()[1], self._datagrams.getsockname()[1]
        self.names = (
            f"import socket\nPORT, UDP, PATH, ABSTRACT = {self.port, self.udp_port, self.path, self.abstract}\n"
        )

    def was_reached(self):
        """The kernel keeps what has arrived, so nothing needs to run meanwhile."""
        for each in (*self._streams, self._datagrams):
            each.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                each.recv(9) if each is self._datagrams else each.accept()[0].close()
                return True
        return False

    def close(self):
        for each in (*self._streams, self._datagrams):
            each.close()


@contextlib.contextmanager
def running():
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Service(folder)) as service:
        yield service
