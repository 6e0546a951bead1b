"""One partition's keyed hash chain, and the check of one."""

import hashlib
import hmac
from typing import Any, get_args

import msgspec

from guardstream.schemas.audit import AUDIT_FORMAT, AuditHead, AuditRecord, AuditReport, Kind, Link
from guardstream.schemas.events import Action, Event, Input, Result
from guardstream.schemas.topics import AUDIT_DAYS, DAY_MS
from guardstream.schemas.verdicts import Verdict

FAULTS_MAX = 100
_MAC_CHARS = 32
_TAIL = len(b',"mac":""}') + _MAC_CHARS

_TYPES = {kind: str(kind.__struct_config__.tag) for kind in get_args(Event)}

_encode = msgspec.json.Encoder().encode
decode_record = msgspec.json.Decoder(AuditRecord).decode


def _chain_key(key: bytes) -> bytes:
    return hmac.digest(key, b"audit", "sha256")


def _mac(chain_key: bytes, body: bytes) -> str:
    """SHA-256 behind a key of fixed length, cut to half so that it cannot be extended.

    It costs a third of an HMAC, and every decision pays it.
    """
    return hashlib.sha256(chain_key + body).hexdigest()[:_MAC_CHARS]


class Chain:
    def __init__(self, partition: int, key: bytes) -> None:
        self.records: list[tuple[bytes, bytes]] = []
        self.seq = 0
        self.mac = ""
        self.time = 0
        self._partition = partition
        self._key = _chain_key(key)

    def decision(self, key: bytes, verdict: Verdict, event: Event | None, digest: bytes) -> None:
        record = AuditRecord(
            AUDIT_FORMAT, self._partition, self.seq + 1, self.mac, self.time, "decision", verdict.policy,
            verdict.tenant, verdict.session, verdict.id, verdict.event, verdict.run, verdict.agent, verdict.decision,
        )  # fmt: skip
        if event is not None:
            record.event_type = _TYPES[type(event)]
            record.digest, record.subject, record.by = digest.hex() or None, event.subject, event.credential
            if type(event) is Action:
                record.tool = event.tool
            elif type(event) is Result:
                record.follows = event.action
            elif type(event) is Input:
                record.target = event.document
        elif verdict.stream is not None:
            record.event_type = "output"
        if verdict.reasons or verdict.shadow or verdict.hold:
            record.rules, record.hold = [reason.rule for reason in verdict.reasons] or None, verdict.hold
            record.shadow = [reason.rule for reason in verdict.shadow] or None
        self._seal(key, record)

    def add(self, key: bytes, kind: Kind, policy: str, **fields: Any) -> None:
        self._seal(
            key,
            AuditRecord(
                AUDIT_FORMAT, self._partition, self.seq + 1, self.mac, self.time, kind, policy, **fields
            ),
        )

    def take(self) -> list[tuple[bytes, bytes]]:
        records, self.records = self.records, []
        return records

    def _seal(self, key: bytes, record: AuditRecord) -> None:
        body = _encode(record)[:-1]
        self.seq, self.mac = record.seq, _mac(self._key, body)
        self.records.append((key, body + f',"mac":"{self.mac}"}}'.encode()))


class Verifier:
    """Takes each partition's records in the order in which they are stored."""

    def __init__(self, key: bytes, kept: AuditHead | None = None) -> None:
        self._key, self._chain_key = key, _chain_key(key)
        self._first: dict[int, Link] = {}
        self._last: dict[int, Link] = {}
        self._faults: list[str] = []
        self._records = self._repeats = 0
        self._kept = {link.partition: link for link in kept.links} if kept else {}
        self._kept_first = kept.first if kept else []
        if kept is not None and not hmac.compare_digest(
            kept.signature.encode(), self._signature(kept).encode()
        ):
            self._fault("The head was not signed with this cluster's key, or has been changed.")

    def take(self, partition: int, raw: bytes) -> None:
        last = self._last.get(partition)
        if not hmac.compare_digest(
            raw[-_TAIL:], f',"mac":"{_mac(self._chain_key, raw[:-_TAIL])}"}}'.encode()
        ):
            self._fault(
                f"Partition {partition}: the record after {last.seq if last else 0} was changed or forged."
            )
            return
        record = decode_record(raw)
        link = Link(partition, record.seq, record.mac, record.time)
        if record.partition != partition:
            self._fault(f"Partition {partition} holds record {record.seq} of partition {record.partition}.")
        elif last is None or record.seq > last.seq:
            if last is not None and record.seq > last.seq + 1:
                self._fault(
                    f"Partition {partition}: records {last.seq + 1} to {record.seq - 1} are missing or out of order."
                )
            elif last is not None and record.prev != last.mac:
                self._fault(
                    f"Partition {partition}: record {record.seq} does not follow from the one before it."
                )
            self._first.setdefault(partition, link)
            self._last[partition] = link
            self._records += 1
        elif record.seq == last.seq and record.mac != last.mac:
            self._fault(f"Partition {partition}: record {record.seq} was written twice, differently.")
        elif record.seq < self._first[partition].seq:
            self._fault(f"Partition {partition}: record {record.seq} is out of order.")
        else:
            self._repeats += 1
        kept = self._kept.get(partition)
        if kept is not None and kept.seq == record.seq and kept.mac != record.mac:
            self._fault(f"Partition {partition}: record {record.seq} is not the one in the signed head.")

    def report(self, now_ms: int) -> AuditReport:
        for partition, kept in self._kept.items():
            reached = self._last[partition].seq if partition in self._last else 0
            if reached < kept.seq:
                self._fault(
                    f"Partition {partition} ends at record {reached}, and the signed head has {kept.seq}."
                )
        for oldest in self._kept_first:
            now_first = self._first.get(oldest.partition, oldest)
            if now_first.seq > oldest.seq and now_ms - oldest.time < AUDIT_DAYS * DAY_MS:
                self._fault(f"Partition {oldest.partition} has lost its oldest records before their time.")
        first, last = (
            [links[partition] for partition in sorted(links)] for links in (self._first, self._last)
        )
        head = AuditHead(now_ms, first, last)
        head.signature = "" if self._faults else self._signature(head)
        return AuditReport(self._records, self._repeats, head, self._faults)

    def _signature(self, head: AuditHead) -> str:
        return hmac.digest(
            self._key, b"audit head " + _encode((head.time, head.first, head.links)), "sha256"
        ).hex()

    def _fault(self, message: str) -> None:
        if len(self._faults) < FAULTS_MAX:
            self._faults.append(message)
