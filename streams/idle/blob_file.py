"""Byte strings in one file, each overwritten with zeros when it is removed.

SQLite cannot promise that. Even with `secure_delete`, it leaves copies of some rows behind when it rearranges a page.
"""

from array import array
from collections import defaultdict
from typing import IO


class BlobFile:
    """Each method may raise `OSError`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._end = 0
        self._free: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
        """The starts of the spaces that can be used again, by their size."""

    def add(self, blob: bytes) -> int:
        """Returns where it starts."""
        if free := self._free[space := _space_for(len(blob))]:
            start = free.pop()
        else:
            start, self._end = self._end, self._end + space
        self._write(start, blob)
        return start

    def read(self, start: int, length: int) -> bytes:
        self._file.seek(start)
        return self._file.read(length)

    def remove(self, start: int, length: int) -> None:
        self._write(start, bytes(length))
        self._free[_space_for(length)].append(start)

    def _write(self, start: int, blob: bytes) -> None:
        self._file.seek(start)
        self._file.write(blob)
        self._file.flush()


def _space_for(length: int) -> int:
    """Rounds up by at most a quarter, so that there are few sizes and a freed space soon fits another blob."""
    step = 1 << max(6, length.bit_length() - 3)
    return -(-length // step) * step
