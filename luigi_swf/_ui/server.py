"""Serve the dashboard until a signal stops it."""

import asyncio
import signal
from collections.abc import Mapping
from contextlib import ExitStack

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from luigi_swf import config
from luigi_swf._client.backend import Backend
from luigi_swf._standalone.backend import LocalBackend
from luigi_swf._standalone.restarts import LocalRestarts
from luigi_swf._text import one_line
from luigi_swf._ui.access import Access, default_port, given_token
from luigi_swf._ui.actions import Actions
from luigi_swf._ui.api import Api
from luigi_swf._ui.read_limits import limit_reads
from luigi_swf._ui.reading import Reader
from luigi_swf._ui.web import application
from luigi_swf.errors import LuigiSwfError

_BODY_BYTES = 64 * 1024


def serve(
    backend: Backend, host: str, port: int | None, environment: Mapping[str, str], cwd: str
) -> None:
    token = given_token(host, environment)
    with ExitStack() as stack:
        reader = Reader(backend)
        if isinstance(backend, LocalBackend):
            restarts = LocalRestarts(backend.folder, environment, cwd)
            stack.callback(restarts.close)
            actions = Actions(reader, restarts.start)
        else:
            limit_reads(backend.swf)
            actions = Actions(reader, lambda restart: restart.start(backend))
        asyncio.run(_listen(Api(reader), actions, host, port, token))


async def _listen(
    api: Api, actions: Actions, host: str, port: int | None, token: str | None
) -> None:
    public = config.ui_url()
    port = default_port(public) if port is None else port
    try:
        sockets = bind_sockets(port, host)
    except OSError as error:
        raise LuigiSwfError(f"cannot listen on port {port} of {host}: {error.strerror}") from error
    access = Access(host, sockets[0].getsockname()[1], public, token)
    server = HTTPServer(application(access, api, actions), max_body_size=_BODY_BYTES)
    server.add_sockets(sockets)
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    for address in access.addresses():
        print(f"Dashboard: {one_line(address)}", flush=True)
    await stopping.wait()
    server.stop()
    await server.close_all_connections()
