"""The dashboard's HTTP routes, and the checks in front of them."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from tornado.iostream import StreamClosedError
from tornado.web import Application, Finish, HTTPError, RequestHandler, StaticFileHandler

from luigi_swf._client.backend import Backend, NotFound, Unanswered
from luigi_swf._ui.access import Access
from luigi_swf._ui.actions import Actions, patience
from luigi_swf._ui.api import Api
from luigi_swf._ui.pulse import Pulse
from luigi_swf._ui.query import Query
from luigi_swf._ui.threads import Threads
from luigi_swf.errors import LuigiSwfError

Result = TypeVar("Result")

_STATIC = Path(__file__).with_name("static")
_REMEMBERED_DAYS = 30
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def application(access: Access, api: Api, actions: Actions) -> Application:
    routes: Any = [
        (r"/", _Page),
        (r"/healthz", _Health),
        (r"/api/session", _SessionInfo),
        (r"/api/pulse", _PulseInfo),
        (r"/api/whole-log", _WholeLog),
        (r"/api/([a-z-]+)", _ApiCall),
        (r"/static/(.+)", _Static, {"path": str(_STATIC)}),
    ]
    return Application(
        routes,
        access=access,
        api=api,
        actions=actions,
        pulse=Pulse(api.reader.backend),
        threads=Threads(),
        xsrf_cookie_name=f"{access.cookie}-xsrf",
        xsrf_cookie_kwargs={"httponly": True, "samesite": "Strict"},
        log_function=lambda _: None,  # Tornado's access log would print the token.
    )


class _Guarded(RequestHandler):
    @property
    def access(self) -> Access:
        access: Access = self.settings["access"]
        return access

    @property
    def is_let_in(self) -> bool:
        return self.access.is_token(self.get_cookie(self.access.cookie))

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        if not self.access.knows_host(self.request.headers.get("Host", "")):
            raise self.refusal(403, "unknown Host: use the printed address, or set ui-url")

    def refusal(self, status: int, message: str) -> Finish:
        self.set_status(status)
        return Finish({"error": message})


class _Health(_Guarded):
    def get(self) -> None:
        self.write("ok\n")


class _Static(_Guarded, StaticFileHandler):
    """The page's code holds no data, and the page that asks for the token needs some of it."""

    @classmethod
    def get_content_version(cls, abspath: str) -> str:
        return ""  # Nothing is cached, so no ETag needs computing.

    def get_content_type(self) -> str:
        # Some systems' tables call it plain text, which browsers refuse to run.
        is_script = self.path.endswith(".js")
        return "text/javascript; charset=utf-8" if is_script else super().get_content_type()


class _Page(_Guarded):
    def get(self) -> None:
        # The form on the locked page takes the whole printed address too.
        given = self.get_query_argument("token", "").rpartition("token=")[2].replace(" ", "+")
        if self.access.is_token(given):
            self._remember()
            # Browsers keep the fragment, and the token leaves the address bar.
            self.redirect("./")
        elif self.is_let_in:
            self.write((_STATIC / "index.html").read_bytes())
        else:
            self.set_status(403)
            page = (_STATIC / "locked.html").read_text(encoding="utf-8")
            self.write(page.replace(" hidden>", ">") if given else page)

    def _remember(self) -> None:
        access, public = self.access, self.access.public
        self.set_cookie(
            access.cookie,
            access.token,
            httponly=True,
            # With Strict, a link clicked in webmail would come without the cookie.
            samesite="Lax",
            secure=bool(
                public and public.scheme == "https" and access.is_public(self.request.host)
            ),
            expires_days=_REMEMBERED_DAYS if public else None,
        )


class _Private(_Guarded):
    def prepare(self) -> None:
        super().prepare()
        if not self.is_let_in:
            raise self.refusal(401, "open the address that `luigi-swf ui` printed")

    @property
    def query(self) -> Query:
        # Ids may begin or end with a space.
        return Query(
            {name: self.get_argument(name, strip=False) for name in self.request.arguments}
        )

    async def in_thread(self, call: Callable[[], Result]) -> Result:
        backend: Backend = self.settings["api"].reader.backend
        threads: Threads = self.settings["threads"]

        def explained() -> Result:
            with backend.explained():
                return call()

        try:
            return await threads.run(explained)
        except LuigiSwfError as error:
            status = {NotFound: 404, Unanswered: 503}
            code = next((status[kind] for kind in status if isinstance(error, kind)), 400)
            raise self.refusal(code, str(error)) from None


class _SessionInfo(_Private):
    def get(self) -> None:
        reader = self.settings["api"].reader
        self.write(
            {
                "xsrf": self.xsrf_token.decode(),
                "domain": reader.backend.domain,
                "is_local": reader.backend.is_local,
                "refresh_seconds": reader.refresh_seconds,
            }
        )


class _PulseInfo(_Private):
    def get(self) -> None:
        self.write({"is_silent": self.settings["pulse"].is_silent()})


class _WholeLog(_Private):
    async def get(self) -> None:
        query = self.query
        pieces = await self.in_thread(lambda: self.settings["api"].whole_log(query))
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.set_header("Content-Disposition", "attachment")
        with suppress(StreamClosedError):
            while piece := await self.in_thread(lambda: next(pieces, "")):
                self.write(piece)
                await self.flush()


class _ApiCall(_Private):
    async def get(self, name: str) -> None:
        read, query = self.settings["api"].reads.get(name), self.query
        if read is None:
            raise HTTPError(404)
        self.write({**await self.in_thread(lambda: read(query)), "now": time.time()})

    async def post(self, name: str) -> None:
        self.check_xsrf_cookie()
        origin = self.request.headers.get("Origin")
        if origin is not None and not self.access.knows_origin(origin, self.request.host):
            text = f"the request came from {origin}, which is not the dashboard's address. "
            raise self.refusal(403, f"{text}Behind a proxy, set ui-url in [swfscheduler] to it")
        actions, query = self.settings["actions"], self.query
        if name not in actions.names:
            raise HTTPError(404)
        if self.settings["pulse"].is_silent():
            raise self.refusal(503, "SWF is not answering, so nothing was sent")
        deadline = time.monotonic() + patience(name)
        done = self.in_thread(lambda: actions.perform(name, query, deadline))
        try:
            self.write(await asyncio.wait_for(done, patience(name)))
        except asyncio.TimeoutError:
            text = "SWF is not answering. This may still take effect, and is safe to try again"
            raise self.refusal(503, text) from None
