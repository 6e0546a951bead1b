"""Puts the records of sibling partitions, one from each ingress topic, in the order of their arrival."""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

_time = attrgetter("timestamp")


class Lane:
    """Nothing is ever dropped from a lane: a hole in what is forwarded would be taken for a repeat's end."""

    def __init__(self, topics: Sequence[str]) -> None:
        self.queues: dict[str, list[Any]] = {topic: [] for topic in topics}
        self.reached = dict.fromkeys(topics, 0)
        """The offset up to which each topic is known to have been fetched."""
        self.released: dict[str, int] = {}
        self._latest = dict.fromkeys(topics, -1)

    @property
    def holding(self) -> bool:
        return any(self.queues.values())

    def forget_offsets(self) -> None:
        """Another worker goes on from here."""
        self.reached = dict.fromkeys(self.reached, 0)
        self.released.clear()

    def add(self, topic: str, records: list[Any]) -> None:
        self.queues[topic] += records
        self.reached[topic] = records[-1].offset + 1
        self._latest[topic] = records[-1].timestamp

    def release(self, ends: Mapping[str, int | None]) -> Iterable[tuple[str, Any]]:
        """The records that no unread one can precede, with their topics. An end of None is not known yet."""
        unread = [
            self._latest[topic] for topic, end in ends.items() if end is None or self.reached[topic] < end
        ]
        limit = min(unread, default=None)
        runs = []
        for topic, queue in self.queues.items():
            if queue and (count := len(queue) if limit is None else bisect_right(queue, limit, key=_time)):
                runs.append(zip(repeat(topic), queue[:count]))
                self.released[topic] = queue[count - 1].offset + 1
                del queue[:count]
        return runs[0] if len(runs) == 1 else heapq.merge(*runs, key=lambda pair: pair[1].timestamp)
