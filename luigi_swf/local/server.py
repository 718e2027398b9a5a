"""Serve an engine on loopback: hold long polls, and fire deadlines on time."""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from math import inf
from typing import TypeVar

from luigi_swf.errors import LuigiSwfError
from luigi_swf.local import admission
from luigi_swf.local.connection import Connection, Request
from luigi_swf.local.engine import Engine
from luigi_swf.local.faults import Fault, over_limit
from luigi_swf.local.wire import Json

Result = TypeVar("Result")
# A poll operation, a domain and a task list.
_PollKey = tuple[str, str, str]

_log = logging.getLogger(__name__)
# The engine's clock can jump against the loop's, as when a laptop wakes.
_LONGEST_SLEEP_SECONDS = 1.0
_FLUSH_SECONDS = 1.0


@dataclass(slots=True)
class _HeldPoll:
    key: _PollKey
    request: Json
    empty_reply: Json
    expiry: asyncio.TimerHandle


class Server:
    """Only `stop` and `run_in_loop` may be called from other threads. It serves once."""

    def __init__(
        self,
        engine: Engine,
        access_key_id: str,
        port: int = 0,
        poll_seconds: float = 60,
        keep_abandoned_polls: bool = False,
    ) -> None:
        self._engine = engine
        self._access_key_id = access_key_id
        self._poll_seconds = poll_seconds
        self._keep_abandoned_polls = keep_abandoned_polls
        self._socket = _listen(port)
        self.port: int = self._socket.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._all_disconnected = asyncio.Event()
        self._failure: LuigiSwfError | None = None
        self._connections: set[Connection] = set()
        self._held: dict[Connection, _HeldPoll] = {}
        # Dicts as ordered sets: the poll that has waited longest wins.
        self._pollers: dict[_PollKey, dict[Connection, None]] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_deadline = inf
        self._thread_id: int | None = None
        self._finished = False
        self._finishing = threading.Lock()

    def serve(self) -> None:
        """Serve until `stop`. Raise if the store fails, since nothing more can be promised."""
        self._thread_id = threading.get_ident()
        try:
            self._loop.run_until_complete(self._serve())
        finally:
            with self._finishing:
                self._finished = True
            # One more turn, for what `run_in_loop` has already queued.
            self._loop.call_soon(self._loop.stop)
            self._loop.run_forever()
            self._loop.close()
            self._socket.close()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """Make `serve` answer held polls as empty and return. Safe in a signal handler."""
        with suppress(RuntimeError):  # The loop is already closed.
            self._loop.call_soon_threadsafe(self._stopping.set)

    def run_in_loop(self, function: Callable[[], Result]) -> Result:
        """Call the function on the server's thread, then re-check deadlines and held polls."""
        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                try:
                    result = function()
                finally:
                    self._tick()
            except BaseException as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

        with self._finishing:
            if self._finished:
                raise LuigiSwfError("the local SWF server has stopped")
            if threading.get_ident() != self._thread_id:
                self._loop.call_soon_threadsafe(run)
        if threading.get_ident() == self._thread_id:
            run()
        return outcome.result()

    async def _serve(self) -> None:
        most_bytes = self._engine.quotas.request_bytes
        listener = await self._loop.create_server(
            lambda: Connection(self, most_bytes), sock=self._socket, backlog=1024
        )
        self._tick()
        await self._stopping.wait()
        listener.close()
        for connection in list(self._held):
            self._answer_empty(connection)
        for connection in list(self._connections):
            connection.close()
        if self._connections:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._all_disconnected.wait(), _FLUSH_SECONDS)
        for connection in list(self._connections):
            connection.abort()

    def connected(self, connection: Connection) -> None:
        self._connections.add(connection)
        self._all_disconnected.clear()
        if self._stopping.is_set():
            connection.close()

    def disconnected(self, connection: Connection) -> None:
        self._connections.discard(connection)
        if not self._connections:
            self._all_disconnected.set()
        if connection in self._held and not self._keep_abandoned_polls:
            self._stop_holding(connection)

    def requested(self, connection: Connection, request: Request) -> None:
        try:
            admission.check_sender(request, self._access_key_id)
        except Fault as fault:
            connection.refuse(fault, HTTPStatus.FORBIDDEN)
            return
        try:
            operation, arguments = admission.read_call(request)
            reply = self._engine.call(operation, arguments, request.wire_bytes)
            if reply.get("taskToken") == "":
                self._hold(connection, operation, arguments, reply)
            else:
                connection.reply(reply)
        except Exception as error:
            self._answer_error(connection, error)
        self._hand_out_tasks()
        self._set_alarm()

    def _answer_error(self, connection: Connection, error: Exception) -> None:
        if isinstance(error, Fault):
            connection.refuse(error)
            return
        if isinstance(error, LuigiSwfError):
            self._fail(error)
        else:
            _log.error("the local SWF server failed on a request", exc_info=error)
        connection.refuse(Fault("InternalFailure", str(error)), HTTPStatus.INTERNAL_SERVER_ERROR)

    def _fail(self, error: LuigiSwfError) -> None:
        self._failure = error
        self._stopping.set()

    def _hold(self, connection: Connection, operation: str, request: Json, empty: Json) -> None:
        key = (operation, request["domain"], request["taskList"]["name"])
        most_pollers = self._engine.quotas.pollers_per_task_list
        if len(self._pollers.get(key, ())) >= most_pollers:
            raise over_limit(f"the task list {key[2]} already has {most_pollers} pollers")
        expiry = self._loop.call_later(self._poll_seconds, self._answer_empty, connection)
        self._held[connection] = _HeldPoll(key, request, empty, expiry)
        self._pollers.setdefault(key, {})[connection] = None

    def _stop_holding(self, connection: Connection) -> _HeldPoll:
        poll = self._held.pop(connection)
        poll.expiry.cancel()
        del self._pollers[poll.key][connection]
        if not self._pollers[poll.key]:
            del self._pollers[poll.key]
        return poll

    def _answer_empty(self, connection: Connection) -> None:
        connection.reply(self._stop_holding(connection).empty_reply)

    def _hand_out_tasks(self) -> None:
        # Resuming a poll can fire a deadline, and so fill a list that was already looked at.
        while ready := [key for key in self._pollers if self._engine.has_task(*key)]:
            for key in ready:
                self._resume(next(iter(self._pollers[key])))

    def _resume(self, connection: Connection) -> None:
        if connection.closed and not self._keep_abandoned_polls:
            self._stop_holding(connection)
            return
        poll = self._held[connection]
        try:
            reply = self._engine.resume_poll(poll.key[0], poll.request)
        except Exception as error:
            self._stop_holding(connection)
            self._answer_error(connection, error)
            return
        if reply["taskToken"]:
            self._stop_holding(connection)
            connection.reply(reply)

    def _tick(self) -> None:
        if self._alarm:
            self._alarm.cancel()
            self._alarm = None
        try:
            self._engine.fire_due()
        except LuigiSwfError as error:
            self._fail(error)
            return
        self._hand_out_tasks()
        self._set_alarm()

    def _set_alarm(self) -> None:
        deadline = self._engine.next_deadline()
        if deadline is None:
            deadline = inf
        if self._alarm:
            if deadline >= self._alarm_deadline:
                return
            self._alarm.cancel()
        now = self._engine.clock()
        self._alarm_deadline = min(deadline, now + _LONGEST_SLEEP_SECONDS)
        self._alarm = self._loop.call_later(self._alarm_deadline - now, self._tick)


def _listen(port: int) -> socket.socket:
    # Naming the protocol is what makes asyncio set TCP_NODELAY on each connection.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen(1024)
    except (OSError, OverflowError) as error:
        listener.close()
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise LuigiSwfError(f"cannot listen on 127.0.0.1:{port}: {reason}") from error
    return listener
