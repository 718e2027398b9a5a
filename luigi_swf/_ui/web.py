"""The dashboard's HTTP routes, and the checks in front of them."""

import asyncio
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from tornado.web import Application, Finish, HTTPError, RequestHandler, StaticFileHandler

from luigi_swf._swf import aws
from luigi_swf._ui.access import Access
from luigi_swf._ui.api import Api, Call
from luigi_swf.errors import LuigiSwfError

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


def application(access: Access, api: Api, threads: Executor) -> Application:
    routes: Any = [
        (r"/", _Page),
        (r"/healthz", _Health),
        (r"/api/session", _SessionInfo),
        (r"/api/([a-z-]+)", _ApiCall),
        (r"/static/(.+)", _Static, {"path": str(_STATIC)}),
    ]
    return Application(
        routes,
        access=access,
        api=api,
        threads=threads,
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
            self.write((_STATIC / "locked.html").read_bytes())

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


class _ApiCall(_Private):
    async def get(self, name: str) -> None:
        await self._answer(self.settings["api"].reads.get(name))

    async def post(self, name: str) -> None:
        self.check_xsrf_cookie()
        origin = self.request.headers.get("Origin")
        if origin is not None and not self.access.knows_origin(origin, self.request.host):
            raise self.refusal(403, "the request did not come from this page: reload it")
        await self._answer(self.settings["api"].actions.get(name))

    async def _answer(self, call: Call | None) -> None:
        if call is None:
            raise HTTPError(404)
        query = {name: self.get_argument(name) for name in self.request.arguments}
        try:
            with aws.explained():
                self.write(await asyncio.wrap_future(self.settings["threads"].submit(call, query)))
        except LuigiSwfError as error:
            raise self.refusal(400, str(error)) from None
