"""Running on a large stack: libcst's parser and the analyses recurse as deeply as the code nests."""

from __future__ import annotations

import contextvars
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

_STACK_BYTES = 255 << 20  # the most that Windows allows
_RECURSION_LIMIT = 20_000

T = TypeVar("T")


def _with_room(work: Callable[[], T]) -> T:
    return work()


# Python 3.11 and later map a block for frames and unmap it again whenever the recursion crosses its edge, which the
# analyses do all the time. One oversized frame gets a block with a megabyte to spare.
_with_room.__code__ = _with_room.__code__.replace(co_stacksize=140_000)


def on_large_stack(work: Callable[[], T]) -> T:
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(_with_room(work))
        except BaseException as error:
            errors.append(error)

    limit, size = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    # A daemon, so that Ctrl-C needn't wait for it.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    thread.start()
    threading.stack_size(size)
    thread.join()
    sys.setrecursionlimit(limit)
    if errors:
        raise errors[0]
    return results[0]
