"""The kill switch."""

from msgspec.structs import replace

from guardstream.agents.action_gate.agent import ActionGate
from guardstream.agents.engine.context import Context, Refusal
from guardstream.agents.engine.idle_store import Label
from guardstream.agents.engine.interface import Phase, StreamAgent, handles
from guardstream.agents.engine.outbox import CONTROL_KEY, RECEIPT_KEY
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.state import Session
from guardstream.agents.kill_switch import merging, sweep
from guardstream.agents.kill_switch.names import labels_of
from guardstream.agents.kill_switch.rules import RULES
from guardstream.agents.kill_switch.state import CAUGHT_UP, READ_SOURCES, SOURCES_KEPT, SwitchStore
from guardstream.agents.kill_switch.switches import Switches, is_expired, refusal_by
from guardstream.agents.kill_switch.visible_tools import visible_tools
from guardstream.agents.text.fingerprints import digest
from guardstream.schemas.events import Event, Input
from guardstream.schemas.journal import Receipt, SwitchChange, Tick, ToolsQuery
from guardstream.schemas.pages import first_page
from guardstream.schemas.verdicts import EVERY_TENANT


class KillSwitch(StreamAgent):
    rules = RULES
    state = READ_SOURCES, CAUGHT_UP
    stores = (SwitchStore,)

    def screen(self, partition: Partition, session: Session, event: Event, run: str) -> Refusal | None:
        switches: Switches = partition.stores[
            SwitchStore
        ].switches  # a call less than `store`, on every chunk
        if not switches.by_key:
            return None
        return switches.judge(session.now, event, run, partition.policy.agent(ActionGate).tools)

    def screen_sender(self, partition: Partition, session: Session, event: Event) -> Refusal | None:
        """A revoked credential's own runs were stopped by its switch. It must not end or stop those of others."""
        kill = partition.store(SwitchStore).switches.revocation(session.now, event.tenant, event.credential)
        return refusal_by(kill) if kill else None

    def may_screen(self, partition: Partition, tenant: str) -> bool | None:
        switches = partition.store(SwitchStore).switches
        kills = (kill for owner in (EVERY_TENANT, tenant) for kill in switches.of_tenant(owner).values())
        return any(not is_expired(kill, partition.clock) for kill in kills) or None

    @handles(Input, phase=Phase.RECORD)
    def note_sources(self, context: Context[Input]) -> None:
        for scope, name in (("source", context.event.document), ("index", context.event.index_version)):
            if name is not None and (scope, name) not in (known := READ_SOURCES.of(context.session)):
                READ_SOURCES.put(context.session, (*known[1 - SOURCES_KEPT :], (scope, name)))

    @handles(SwitchChange)
    def change_switch(self, partition: Partition, change: SwitchChange) -> None:
        out, store, kill = partition.out, partition.store(SwitchStore), change.kill
        if named := kill or store.switches.by_key.get(change.key):
            out.audit.add(
                CONTROL_KEY, "switch", partition.policy.version, tenant=named.tenant, session=named.session,
                id=named.id, decision=named.mode if kill else "lifted", target=named.scope_and_target,
                by=(named.by if kill else change.by) or None, reason=(kill and kill.reason) or None,
                expires=int(kill.expires.timestamp() * 1000) if kill and kill.expires else None,
                follows=digest(partition.policy.key, change.key).hex(),
            )  # fmt: skip
        store.change(change)
        receipt = Receipt(partition.source_offset, out.partition, False, 0, [], [])
        if kill is not None and not is_expired(kill, partition.clock):
            merging.drop_equal(store, kill)
            sweep.start(partition, change.key, kill, receipt)
        if named:
            merging.merge_lifted(store, named.tenant)
        out.batch.items.append((RECEIPT_KEY, receipt))

    @handles(Tick)
    def continue_sweep(self, partition: Partition, tick: Tick) -> None:
        if (store := partition.store(SwitchStore)).pending:
            # The newest goes first, since an older one may take minutes.
            pending = max(store.pending.values(), key=lambda one: (bool(one.first), one.since))
            sweep.go_on(partition, pending)

    def catch_up(self, partition: Partition, session: Session) -> None:
        sweep.catch_up(partition, session)

    def labels(self, session: Session) -> list[Label]:
        return labels_of(session)

    @handles(ToolsQuery)
    def list_tools(self, partition: Partition, query: ToolsQuery) -> list[str]:
        names = visible_tools(query, partition.policy, partition.store(SwitchStore).switches, partition.clock)
        return first_page(names[query.skip :], len(names))

    def on_hour(self, partition: Partition, now_ms: int) -> None:
        store = partition.store(SwitchStore)
        for key in store.switches.expired(now_ms):
            store.change(SwitchChange(key, None))

    def on_candidate(self, live: Partition, candidate: Partition) -> None:
        for key, kill in live.store(SwitchStore).switches.by_key.items():
            candidate.store(SwitchStore).change(SwitchChange(key, kill))
        for pending in live.store(SwitchStore).pending.values():
            candidate.store(SwitchStore).note_progress(replace(pending))
