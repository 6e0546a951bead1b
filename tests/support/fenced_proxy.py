"""The `guardstream` command, with a proxy that can reach only the site whose HTTP port is `SITE_PORT`."""

import asyncio
import functools
import os

from guardstream.service import cli, proxy
from guardstream.service.commands import options

from .network import Network, fence

fence(setattr)
options.run = asyncio.run  # uvloop's sockets would pass the fence
proxy.Proxy = functools.partial(proxy.Proxy, **Network({80: int(os.environ["SITE_PORT"])}).asynchronous)
cli.main()
