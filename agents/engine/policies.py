"""Puts a new policy in force in one partition."""

import msgspec

from guardstream.agents.engine import adjustments
from guardstream.agents.engine.compiler import Compiler
from guardstream.agents.engine.partition import Partition
from guardstream.agents.engine.settings import mode_of
from guardstream.schemas.journal import PolicyChange
from guardstream.schemas.verdicts import Reason


class Policies:
    def __init__(self, partition: Partition, compiler: Compiler) -> None:
        self.kept: list[PolicyChange] = []
        """Those that open streams still use, and last the one in force."""
        self._partition = partition
        self._compiler = compiler

    def adopt(self, change: PolicyChange) -> None:
        """Put the policy in force, and leave the sessions as they are."""
        partition, compiler = self._partition, self._compiler
        self.kept.append(change)
        try:
            policy = compiler.compile(msgspec.convert(change.document, compiler.policy_type), change.version)
        except Exception as error:
            partition.out.batch.faults.append(error)
            message = f"Policy {change.version} cannot be loaded by this worker, so nothing is allowed."
            partition.policy_fault = Reason("event.policy", "critical", message)
            own = mode_of(change.document)  # so that the fault refuses nothing that is only observed
            default = msgspec.structs.replace(compiler.policy_type(), mode=own.mode, enforce=own.enforce)
            policy = compiler.compile(default, change.version)
        else:
            partition.policy_fault = None
        partition.policy = partition.policies[change.version] = policy

    def change(self, change: PolicyChange) -> None:
        """Put the policy in force, and adjust the sessions and their deadlines to it."""
        partition, before = self._partition, self._partition.policy
        sessions = partition.sessions.by_key.values()
        in_use = {stream.policy for session in sessions for stream in session.streams.values()}
        for old in self.kept:
            if old.version not in in_use:
                partition.policies.pop(old.version, None)
        self.kept = [old for old in self.kept if old.version in in_use - {change.version}]
        self.adopt(change)
        if by_agent := adjustments.between(before, policy := partition.policy):
            partition.idle.adjustments.add(by_agent, partition.clock, partition.idle.oldest)
            partition.changed.update(one.key for one in sessions if adjustments.adjust(one, by_agent, policy))
        partition.timers.clear()
        for session in sessions:
            partition.schedule(session)
