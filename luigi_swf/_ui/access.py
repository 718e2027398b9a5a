"""Who may use the dashboard, and under which host names."""

import hmac
import secrets
from urllib.parse import SplitResult, urlsplit

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def default_port(public: SplitResult | None) -> int:
    """Mail links to a loopback address work only if we listen on its port."""
    return (public.port or 0) if public and public.hostname in _LOOPBACK else 0


class Access:
    def __init__(self, port: int, public: SplitResult | None) -> None:
        self.port = port
        self.public = public
        self.token = secrets.token_urlsafe(24)
        # Browsers share cookies between ports, and dashboards must not log each other out.
        self.cookie = f"luigi-swf-{port}"

    def addresses(self) -> list[str]:
        bases = [f"http://127.0.0.1:{self.port}"]
        if self.public:
            bases.append(self.public.geturl().rstrip("/"))
        return [f"{base}/?token={self.token}" for base in dict.fromkeys(bases)]

    def knows_host(self, host: str) -> bool:
        """DNS rebinding needs a foreign name, so any port will do: a tunnel may change it."""
        url = _split(f"//{host}")
        return url is not None and (url.hostname in _LOOPBACK or self.is_public(host))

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
