"""Who may use the dashboard, and under which host names."""

import hmac
import re
import secrets
from collections.abc import Mapping
from urllib.parse import SplitResult, urlsplit

from luigi_swf.errors import ConfigError

TOKEN_VARIABLE = "LUIGI_SWF_UI_TOKEN"
_TOKEN_CHARS = 32
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def default_port(public: SplitResult | None) -> int:
    """Mail links to a loopback address work only if we listen on its port."""
    return (public.port or 0) if public and public.hostname in _LOOPBACK else 0


def given_token(host: str, environment: Mapping[str, str]) -> str | None:
    token = environment.get(TOKEN_VARIABLE, "").strip()
    if not token and host in _LOOPBACK:
        return None
    if not re.fullmatch(rf"[A-Za-z0-9._~+/=-]{{{_TOKEN_CHARS},}}", token):
        purpose = "" if host in _LOOPBACK else f"to listen on {host}, "
        raise ConfigError(
            f"{purpose}set {TOKEN_VARIABLE} to at least {_TOKEN_CHARS} random letters, digits or "
            "any of ._~+/=-, as from `openssl rand -hex 32`"
        )
    return token


class Access:
    def __init__(self, host: str, port: int, public: SplitResult | None, token: str | None) -> None:
        self.host, self.port = host, port
        self.public = public
        self.token = token or secrets.token_urlsafe(24)
        self._is_token_shown = token is None  # One from the environment stays out of the logs.
        # Browsers share cookies between ports, and dashboards must not log each other out.
        self.cookie = f"luigi-swf-{port}"

    def addresses(self) -> list[str]:
        host = f"[{self.host}]" if ":" in self.host else self.host
        bases = [f"http://{host}:{self.port}"]
        if self.public:
            bases.append(self.public.geturl().rstrip("/"))
        query = f"?token={self.token}" if self._is_token_shown else ""
        return [f"{base}/{query}" for base in dict.fromkeys(bases)]

    def knows_host(self, host: str) -> bool:
        """DNS rebinding needs a foreign name, so any port will do: a tunnel may change it."""
        url = _split(f"//{host}")
        # A service may have any name. A page under a foreign one gets no cookie of ours.
        is_open = self.host not in _LOOPBACK
        return url is not None and (is_open or url.hostname in _LOOPBACK or self.is_public(host))

    def is_public(self, host: str) -> bool:
        url = _split(f"//{host}")
        return bool(url and self.public and url.hostname == self.public.hostname)

    def knows_origin(self, origin: str, host: str) -> bool:
        """A proxy may have replaced the Host that the browser sent."""
        url = _split(origin)
        return url is not None and (url.netloc == host or self._is_public_origin(url))

    def is_token(self, text: str | None) -> bool:
        return hmac.compare_digest((text or "").encode(errors="replace"), self.token.encode())

    def _is_public_origin(self, url: SplitResult) -> bool:
        return self.public is not None and _origin(url) == _origin(self.public)


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


def _split(text: str) -> SplitResult | None:
    try:
        url = urlsplit(text)
        _ = url.port  # Only reading it checks it.
    except ValueError:
        return None
    return url
