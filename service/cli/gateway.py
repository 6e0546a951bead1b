"""Starts and stops what `guardstream serve` has been told to run."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from guardstream.agents.policy import Policy
from guardstream.schemas.errors import GuardstreamError
from guardstream.service import terminal
from guardstream.service.cli import options
from guardstream.service.gateway import metrics
from guardstream.service.gateway.access import Access
from guardstream.service.gateway.app import OPERATIONS, make_app
from guardstream.service.gateway.handover import FIRST, Handover, Placement
from guardstream.service.gateway.processes import Group, run_group
from guardstream.service.gateway.provider import Provider
from guardstream.service.gateway.server import listen, serve_until_stopped
from guardstream.streams.environment import data_folder, keys
from guardstream.streams.policy.publishing import describe_report
from guardstream.streams.runner import Runner

if TYPE_CHECKING:
    from guardstream.service.model_proxy.settings import ProxySettings


@dataclass
class Gateway:
    make_runner: Callable[[], Runner]
    engine: str
    """Where the engine is, in words."""
    host: str
    port: int
    folder: Path
    offered: Policy | None
    provider: Provider | None
    models: "ProxySettings | None"
    origins: list[str]
    keeps_history: bool

    def run(self, processes: int) -> None:
        if processes == 1:
            options.run(self._serve(None, None))
            return
        with listen(self.host, self.port) as listener:
            run_group(processes, lambda group: options.run(self._serve(listener, group)))

    async def _serve(self, listener: socket.socket | None, group: Group | None) -> None:
        runner, proxy, is_first = self.make_runner(), None, group is None or group.number == FIRST
        if self.models is not None:
            from guardstream.service.model_proxy.proxy import ModelProxy

            proxy = ModelProxy(self.models, runner)
        if self.provider is not None:
            await self.provider.refresh()
        async with runner, proxy or contextlib.nullcontext(), contextlib.AsyncExitStack() as stack:
            runner.read_model.is_kept = self.keeps_history and is_first
            if runner.read_model.is_kept:
                runner.read_model.follow()
            listener = listener or stack.enter_context(listen(self.host, self.port))
            if is_first and self.offered is not None:
                report = await runner.publish_policy(self.offered, author="serve", reason="Given at start-up")
                terminal.say(describe_report(report))
            token, is_new = keys.ensure_secret(keys.TOKEN_VARIABLE, self.folder)
            if is_new:
                terminal.say(f"Made a token, kept in {self.folder / 'token'}: ", (token, "bold"))
            access, model_routes = (
                Access(runner.key, token, self.provider),
                proxy.operations() if proxy else (),
            )
            app = make_app(runner, access, self.origins, model_routes)
            stack.callback(asyncio.create_task(access.keep_current()).cancel)
            until = handover = None
            if group is not None:
                handover = Handover(group, Placement(len(group.inboxes), access, OPERATIONS, model_routes))
                stack.callback(asyncio.create_task(metrics.keep_sharing(runner)).cancel)
                until = await stack.enter_async_context(group.running_together(runner.failed))
                await (
                    runner.catch_up()
                )  # so that none answers before it knows the policy that was just offered
            if is_first and not (until and until.done()):
                host = f"[{self.host}]" if ":" in self.host else self.host
                url = f"http://{host}:{listener.getsockname()[1]}"
                stack.enter_context(data_folder.serving(self.folder, url))
                terminal.say(f"Listening on {url} ({self.engine})")
            await serve_until_stopped(app, runner, listener, until, handover)
            # A health check reaches only one process, so one that has failed must not stay among the others.
            if group is not None and runner.failed.is_set():
                raise GuardstreamError(await runner.not_ready())
