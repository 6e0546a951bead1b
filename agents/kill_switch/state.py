"""The switches in force in one partition, and what sessions must remember for later switches to find."""

from collections.abc import Mapping

import msgspec

from guardstream.agents.engine.checkpoints import dump, under
from guardstream.agents.engine.idle_store import Place
from guardstream.agents.engine.outbox import Outbox
from guardstream.agents.engine.partition import Store
from guardstream.agents.engine.slots import Slot
from guardstream.agents.engine.state import Session
from guardstream.agents.kill_switch.switches import Switches
from guardstream.schemas.journal import SwitchChange
from guardstream.schemas.verdicts import Kill

_SWEEP_OF_FORMAT_2, _SWITCH, _SWEEP = b"\xf9", b"\xfb", b"\xffsweep"

START: Place = "", b""
SOURCES_KEPT = 64
READ_SOURCES = Slot(Session, "sources", tuple[tuple[str, str], ...])
"""The latest documents and index versions that the session has read, each after its scope."""
CAUGHT_UP = Slot(Session, "caught_up", tuple[int, int])
"""The `since` of the latest sweep that was unfinished when something was judged in the session."""


class Sweep(msgspec.Struct):
    """A switch, and the sessions that it has yet to be applied to."""

    key: str
    kill: Kill
    since: tuple[int, int]
    """The time and the journal offset at which it was set."""
    first: list[bytes]
    """The keys of those that had something under way, which go first."""
    after: Place | None
    """How far the search for the others has come, unless it is over."""
    raises_alarm: bool = False
    """Whether it stands in for switches on sources or indexes: see `merging.py`."""

    @property
    def is_finished(self) -> bool:
        return not self.first and self.after is None


class _SweepOfFormat2(msgspec.Struct):
    change: SwitchChange
    sessions: list[bytes]


class SwitchStore(Store):
    def __init__(self, out: Outbox, rows: Mapping[bytes, bytes]) -> None:
        super().__init__(out, rows)
        self.switches = Switches(
            {key.decode(): msgspec.json.decode(row, type=Kill) for key, row in under(_SWITCH, rows).items()}
        )
        sweeps = (msgspec.json.decode(row, type=Sweep) for row in under(_SWEEP, rows).values())
        self.pending = {sweep.since: sweep for sweep in sorted(sweeps, key=lambda sweep: sweep.since)}
        """The unfinished sweeps, oldest first."""
        self._upgrade_sweeps(under(_SWEEP_OF_FORMAT_2, rows))

    @property
    def wants_tick(self) -> bool:
        return bool(self.pending)

    def change(self, change: SwitchChange) -> None:
        self.switches.change(change)
        self.changed[_SWITCH + change.key.encode()] = dump(change.kill) if change.kill else None

    def note_progress(self, sweep: Sweep) -> None:
        if not sweep.is_finished:
            self.pending[sweep.since], self.changed[_SWEEP + dump(sweep.since)] = sweep, dump(sweep)
        else:
            self.drop(sweep)

    def drop(self, sweep: Sweep) -> None:
        if self.pending.pop(sweep.since, None):
            self.changed[_SWEEP + dump(sweep.since)] = None

    def _upgrade_sweeps(self, rows: Mapping[bytes, bytes]) -> None:
        """Format 2 listed a sweep's sessions in several rows, whose keys began with the switch's offset."""
        for name, row in sorted(rows.items()):
            old, since = msgspec.json.decode(row, type=_SweepOfFormat2), (1, int.from_bytes(name[:8]))
            if kill := old.change.kill:
                earlier = self.pending[since].first if since in self.pending else []
                self.note_progress(Sweep(old.change.key, kill, since, earlier + old.sessions, None))
            self.changed[_SWEEP_OF_FORMAT_2 + name] = None
