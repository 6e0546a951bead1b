"""Does what an engine asks for beyond its events out: logs, model scores and alerts."""

from collections.abc import Callable

from guardstream.agents.engine import Engine
from guardstream.schemas.journal import Score
from guardstream.schemas.policy import Policy
from guardstream.streams.logs import log_guards
from guardstream.streams.scoring import ModelStage
from guardstream.streams.toolkit import compile_policy
from guardstream.streams.webhooks import Webhooks


class Effects:
    def __init__(self, append: Callable[[Score], None]) -> None:
        self._append = append
        self._models = ModelStage()
        self._webhooks = Webhooks()

    async def prepare(self, policy: Policy) -> None:
        """Raise `PolicyError` unless this process can enforce the policy."""
        compile_policy(policy)
        await self._models.prepare(policy.input)

    def perform(self, engine: Engine) -> None:
        out, policy = engine.out, engine.judge.rules.policy
        if out.faults or out.findings:
            log_guards(out)
        while out.alerts:
            self._webhooks.send(out.alerts.pop(0), policy.webhooks)
        while out.to_score:
            key, event = out.to_score.pop(0)
            # When a journal is judged again, the score is usually in it already.
            if (session := engine.sessions.get(key)) and session.scoring:
                self._models.start(event, policy.input, self._append)

    async def close(self) -> None:
        await self._models.close()
        await self._webhooks.close()
