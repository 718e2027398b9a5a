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

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPConnection, HTTPServerConnectionDelegate

from luigi_swf.errors import LuigiSwfError
from luigi_swf.local import admission
from luigi_swf.local.call import Call
from luigi_swf.local.engine import Engine
from luigi_swf.local.faults import Fault, over_limit
from luigi_swf.local.wire import Json

Result = TypeVar("Result")
# A poll operation, a domain and a task list.
_PollKey = tuple[str, str, str]

_log = logging.getLogger(__name__)
# The engine's clock can jump against the loop's, as when a laptop wakes.
_LONGEST_SLEEP_SECONDS = 1.0


@dataclass(slots=True)
class _HeldPoll:
    key: _PollKey
    request: Json
    empty_reply: Json
    expiry: asyncio.TimerHandle


class Server(HTTPServerConnectionDelegate):
    """Only `stop` and `run_in_loop` may be called from other threads. It serves once."""

    def __init__(
        self,
        engine: Engine,
        access_key_id: str,
        port: int = 0,
        poll_seconds: float = 60,
        keep_abandoned_polls: bool = False,
        latency: float = 0,
        outlives_its_store: bool = False,
    ) -> None:
        """With `outlives_its_store`, a server whose store has failed stays to tell callers why."""
        self._latency = latency
        self._outlives_its_store = outlives_its_store
        self._engine = engine
        self._access_key_id = access_key_id
        self._poll_seconds = poll_seconds
        self._keep_abandoned_polls = keep_abandoned_polls
        self._socket = _listen(port)
        self.port: int = self._socket.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._failure: LuigiSwfError | None = None
        self._held: dict[Call, _HeldPoll] = {}
        # Dicts as ordered sets: the poll that has waited longest wins.
        self._pollers: dict[_PollKey, dict[Call, None]] = {}
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_deadline = inf
        self._finished = False
        self._finishing = threading.Lock()

    def serve(self) -> None:
        """Serve until `stop`. Raise if the store fails, since nothing more can be promised."""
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
        """From another thread, call it on the server's, then re-check deadlines and held polls."""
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
            self._loop.call_soon_threadsafe(run)
        return outcome.result()

    def start_request(self, server_conn: object, request_conn: HTTPConnection) -> Call:
        most_bytes = self._engine.quotas.request_bytes
        return Call(request_conn, most_bytes, self._answer, self._abandon, self._travel)

    def _travel(self, arrive: Callable[[], None]) -> None:
        """Carry a request or a reply across the distance that the server pretends to be at."""
        if self._latency and not self._stopping.is_set():
            self._loop.call_later(self._latency / 2, arrive)
        else:
            arrive()

    async def _serve(self) -> None:
        self._http = listener = HTTPServer(self)
        listener.add_socket(self._socket)
        self._tick()
        await self._stopping.wait()
        listener.stop()
        for call in list(self._held):
            self._answer_empty(call)
        await listener.close_all_connections()

    def _abandon(self, call: Call) -> None:
        if call in self._held and not self._keep_abandoned_polls:
            self._stop_holding(call)

    def _answer(self, call: Call) -> None:
        try:
            admission.check_sender(call, self._access_key_id)
        except Fault as fault:
            call.refuse(fault, HTTPStatus.FORBIDDEN)
            return
        try:
            if self._failure:
                raise self._failure
            operation, arguments = admission.read_call(call)
            reply = self._engine.call(operation, arguments, call.wire_bytes)
            if reply.get("taskToken") == "":
                self._hold(call, operation, arguments, reply)
            else:
                call.reply(reply)
        except Exception as error:
            self._answer_error(call, error)
        self._hand_out_tasks()
        self._set_alarm()

    def _answer_error(self, call: Call, error: Exception) -> None:
        if isinstance(error, Fault):
            call.refuse(error)
            return
        if isinstance(error, LuigiSwfError):
            self._fail(error)
            # A server that exits may be back soon, so its clients should try again.
            status = HTTPStatus(400 if self._outlives_its_store else 500)
            call.refuse(Fault("StorageFault", str(error)), status)
            return
        _log.error("the local SWF server failed on a request", exc_info=error)
        call.refuse(Fault("InternalFailure", str(error)), HTTPStatus.INTERNAL_SERVER_ERROR)

    def _fail(self, error: LuigiSwfError) -> None:
        self._failure = error
        if not self._outlives_its_store:
            self._stopping.set()

    def _hold(self, call: Call, operation: str, request: Json, empty: Json) -> None:
        key = (operation, request["domain"], request["taskList"]["name"])
        most_pollers = self._engine.quotas.pollers_per_task_list
        if len(self._pollers.get(key, ())) >= most_pollers:
            raise over_limit(f"the task list {key[2]} already has {most_pollers} pollers")
        expiry = self._loop.call_later(self._poll_seconds, self._answer_empty, call)
        self._held[call] = _HeldPoll(key, request, empty, expiry)
        self._pollers.setdefault(key, {})[call] = None

    def _stop_holding(self, call: Call) -> _HeldPoll:
        poll = self._held.pop(call)
        poll.expiry.cancel()
        del self._pollers[poll.key][call]
        if not self._pollers[poll.key]:
            del self._pollers[poll.key]
        return poll

    def _answer_empty(self, call: Call) -> None:
        call.reply(self._stop_holding(call).empty_reply)

    def _hand_out_tasks(self) -> None:
        # Resuming a poll can fire a deadline, and so fill a list that was already looked at.
        while ready := [key for key in self._pollers if self._engine.has_task(*key)]:
            for key in ready:
                self._resume(next(iter(self._pollers[key])))

    def _resume(self, call: Call) -> None:
        if call.is_abandoned and not self._keep_abandoned_polls:
            self._stop_holding(call)
            return
        poll = self._held[call]
        try:
            reply = self._engine.resume_poll(poll.key[0], poll.request)
        except Exception as error:
            self._stop_holding(call)
            self._answer_error(call, error)
            return
        if reply["taskToken"]:
            self._stop_holding(call)
            call.reply(reply)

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
        if deadline is None or self._failure:
            deadline = inf
        if self._alarm:
            if deadline >= self._alarm_deadline:
                return
            self._alarm.cancel()
        now = self._engine.clock()
        self._alarm_deadline = min(deadline, now + _LONGEST_SLEEP_SECONDS)
        self._alarm = self._loop.call_later(self._alarm_deadline - now, self._tick)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise LuigiSwfError(f"cannot listen on 127.0.0.1:{port}: {reason}") from error
    listener.setblocking(False)
    return listener
