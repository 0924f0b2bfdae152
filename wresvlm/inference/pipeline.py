"""Keeping a network busy: files are read ahead of it, and its results are dealt with behind it, in threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from wresvlm.core.errors import UserError

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")
Output = TypeVar("Output")
Result = TypeVar("Result")

_READ_AHEAD = 2
_MOST_PIXELS_BEHIND = 12_000_000


def _read_ahead(items: Iterable[Item], read: Callable[[Item], Loaded]) -> Iterator[tuple[Item, Future[Loaded]]]:
    with ThreadPoolExecutor(_READ_AHEAD) as readers:
        ahead: deque[tuple[Item, Future[Loaded]]] = deque()
        for item in items:
            ahead.append((item, readers.submit(read, item)))
            if len(ahead) > _READ_AHEAD:
                yield ahead.popleft()
        while ahead:
            yield ahead.popleft()


def _outcome(work: Callable[..., Result], *arguments: object) -> Result | UserError:
    try:
        return work(*arguments)
    except UserError as error:
        return UserError(str(error))  # without the traceback, whose frames hold whole images


def pipeline(
    items: Iterable[Item],
    read: Callable[[Item], Loaded],
    process: Callable[[Item, Loaded], Output],
    finish: Callable[[Item, Output], Result],
    pixels: Callable[[Output], int],
) -> Iterator[Result | UserError]:
    """`finish(process(read(item)))` for each item, in order. Only `process` runs in the caller's thread.

    An item that cannot be read or processed gives its UserError in place of a result. An error in `finish`, such as
    a full disk, is raised.
    """
    threads = min(8, max(2, torch.get_num_threads()))
    behind: deque[tuple[Future[Result] | UserError, int]] = deque()

    def oldest() -> Result | UserError:
        pending, _ = behind.popleft()
        return pending if isinstance(pending, UserError) else pending.result()

    def start(item: Item, loaded: Future[Loaded]) -> tuple[Future[Result], int]:
        output = process(item, loaded.result())
        return finishers.submit(finish, item, output), pixels(output)

    with ThreadPoolExecutor(threads) as finishers:
        for item, loaded in _read_ahead(items, read):
            started = _outcome(start, item, loaded)
            del loaded
            behind.append((started, 0) if isinstance(started, UserError) else started)
            while len(behind) > threads or sum(size for _, size in behind) > _MOST_PIXELS_BEHIND:
                yield oldest()
        while behind:
            yield oldest()
