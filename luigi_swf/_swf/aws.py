"""boto3 clients, and what their errors mean. Importing this module loads botocore."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any
from urllib.parse import urlsplit

import botocore.session
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    CredentialRetrievalError,
    HTTPClientError,
    NoCredentialsError,
)
from botocore.exceptions import ConnectionError as BotoConnectionError

from luigi_swf import config
from luigi_swf.errors import ConfigError, ServiceError

DENIED = ("AccessDeniedException", "OperationNotPermittedFault")
AWS_ERRORS = (BotoCoreError, ClientError)
DEFAULT_REGION = "us-east-1"
_TRANSIENT_CODES = {"ThrottlingException", "Throttling", "LimitExceededFault", "RequestTimeout"}
# The request may be fine, and work once the clock is set or the credentials are renewed.
_SIGNING_CODES = {
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "RequestExpired",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}
_CONFIG = Config(
    connect_timeout=5,
    read_timeout=30,
    max_pool_connections=1000,
    retries={"mode": "standard", "total_max_attempts": 3},
)
_SWF_CONFIG = _CONFIG.merge(Config(read_timeout=10))
# SWF holds a poll for 60 s. The poll loop is what repeats one.
_POLL_CONFIG = _CONFIG.merge(
    Config(read_timeout=70, retries={"mode": "standard", "total_max_attempts": 1})
)
_LOCAL_CONFIG = Config(
    read_timeout=None,  # Either end may be suspended, and a dead server closes the connection.
    proxies={},
    defaults_mode="legacy",  # type: ignore[arg-type]  # "auto" would ask EC2's metadata service
    use_fips_endpoint=False,
    use_dualstack_endpoint=False,
)


class SwfClient:
    """A boto3 client whose polls wait longer than its other calls."""

    def __init__(self, make: Callable[[Config], Any]) -> None:
        self._make, self._quick = make, make(_SWF_CONFIG)
        self._patient: Any = None
        self._lock = threading.Lock()
        self._listener: Callable[[str, str], None] | None = None

    def tell(self, listener: Callable[[str, str], None]) -> None:
        """Have it told the operation and the error code, or "", of each try. Call before a poll."""
        self._listener = listener
        _listen(self._quick, listener)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._quick, name)

    def poll_for_activity_task(self, **request: Any) -> Any:
        return self._for_polls().poll_for_activity_task(**request)

    def poll_for_decision_task(self, **request: Any) -> Any:
        chosen = self._quick if "nextPageToken" in request else self._for_polls()
        return chosen.poll_for_decision_task(**request)

    def _for_polls(self) -> Any:
        with self._lock:
            if self._patient is None:
                self._patient = self._make(_POLL_CONFIG)
                if self._listener:
                    _listen(self._patient, self._listener)
        return self._patient


def _listen(made: Any, listener: Callable[[str, str], None]) -> None:
    def on_reply(event_name: str, parsed_response: Any, exception: Any, **_: object) -> None:
        code = (parsed_response or {}).get("Error", {}).get("Code", "")
        listener(event_name.rpartition(".")[2], type(exception).__name__ if exception else code)

    def on_error(event_name: str, exception: Exception, **_: object) -> None:
        if not is_transient(exception):  # It was never sent, as for want of credentials.
            listener(event_name.rpartition(".")[2], type(exception).__name__)

    made.meta.events.register("response-received.swf", on_reply)
    made.meta.events.register("after-call-error.swf", on_error)


def session(access_key_id: str | None = None, secret_access_key: str | None = None) -> Any:
    """Take the given keys, else the config's, else boto3's usual chain."""
    import boto3

    if not access_key_id and not secret_access_key:
        access_key_id = config.text("aws_access_key_id")
        secret_access_key = config.text("aws_secret_access_key")
    if bool(access_key_id) != bool(secret_access_key):
        raise ConfigError("give both aws_access_key_id and aws_secret_access_key, or neither")
    with explained():
        return boto3.Session(access_key_id, secret_access_key)


def find_region(chosen: Any) -> tuple[str, str]:
    """Return the region and what names it. The order is the AWS CLI's; boto3 skips the first."""
    for variable in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        if value := os.environ.get(variable, "").strip().lower():
            return value, variable
    if value := chosen._session.get_scoped_config().get("region", "").strip().lower():
        return value, f"the profile {chosen.profile_name}"
    return DEFAULT_REGION, "the fallback, as AWS_REGION is not set"


def client(
    service: str,
    access_key_id: str | None = None,
    secret_access_key: str | None = None,
    region: str | None = None,
) -> Any:
    chosen = session(access_key_id, secret_access_key)

    def make(settings: Config) -> Any:
        where = region or find_region(chosen)[0]
        return _tuned(chosen.client(service, region_name=where, config=settings))

    with explained():
        try:
            return SwfClient(make) if service == "swf" else make(_CONFIG)
        except ValueError as error:
            raise ConfigError(f"bad AWS settings: {error}") from error


def endpoint(made: Any) -> str:
    """Return a client's address, without any user name or password."""
    url = urlsplit(made.meta.endpoint_url)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def place(made: Any) -> str:
    return f"region {made.meta.region_name} ({endpoint(made)})"


def local_client(port: int, access_key_id: str) -> Any:
    """Make a client of a local server, which no profile, proxy or variable can redirect."""
    unset = (None, None, None, None)
    nowhere = (None, None, os.devnull, None)
    ignored: Any = {"profile": unset, "config_file": nowhere, "credentials_file": nowhere}
    made: Any = botocore.session.Session(ignored).create_client(
        "swf",
        region_name=DEFAULT_REGION,
        endpoint_url=f"http://127.0.0.1:{port}",
        aws_access_key_id=access_key_id,
        aws_secret_access_key="local",
        config=_CONFIG.merge(_LOCAL_CONFIG),
    )
    return _tuned(made)


def _tuned(made: Any) -> Any:
    for operation in ("PollForDecisionTask", "GetWorkflowExecutionHistory"):
        made.meta.events.register(f"before-parse.swf.{operation}", _take_events)
    sign = made._request_signer.sign

    def sign_or_explain(*args: Any, **kwargs: Any) -> Any:
        try:
            return sign(*args, **kwargs)
        except RuntimeError as error:  # What botocore raises if a refresh brings expired ones.
            raise CredentialRetrievalError(provider="their source", error_msg=error) from error

    made._request_signer.sign = sign_or_explain
    return made


def _take_events(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    """Spare botocore its walk over every field of every event: only the time needs converting.

    `luigi-swf status` on 2,000 tasks takes 20% less time for it.
    """
    if response_dict["status_code"] != 200:
        return
    body = json.loads(response_dict["body"])
    events = customized_response_dict["events"] = body.pop("events", [])
    for event in events:
        event["eventTimestamp"] = datetime.fromtimestamp(event["eventTimestamp"], timezone.utc)
    response_dict["body"] = json.dumps(body).encode()


def error_code(error: BaseException) -> str:
    return error.response.get("Error", {}).get("Code", "") if isinstance(error, ClientError) else ""


def is_transient(error: BaseException) -> bool:
    """Tell whether the same call may work later: a network error, throttling or a 5xx."""
    if isinstance(error, ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status >= 500 or error_code(error) in _TRANSIENT_CODES
    is_unsendable = "Invalid header value" in str(error)
    return isinstance(error, BotoConnectionError | HTTPClientError) and not is_unsendable


def may_have_arrived(error: BaseException) -> bool:
    """Tell whether SWF may have carried out a call although it failed."""
    return is_transient(error) and not isinstance(error, BotoConnectionError)


def is_unknown(error: BaseException) -> bool:
    """Tell whether SWF does not know the domain, type, run or task that a call names."""
    return error_code(error) == "UnknownResourceFault"


def is_refusal(error: BaseException) -> bool:
    """Tell whether the service has said no to the request itself."""
    is_answer = isinstance(error, ClientError) and not is_transient(error)
    return is_answer and error_code(error) not in _SIGNING_CODES


def may_pass(error: BaseException) -> bool:
    """Tell whether a call may work later, once the network, the clock or the keys are mended."""
    return isinstance(error, AWS_ERRORS) and not is_refusal(error)


def explain(error: BaseException) -> str:
    if isinstance(error, NoCredentialsError):
        return "no AWS credentials found: set AWS_PROFILE or the access keys, or use --local"
    if isinstance(error, ClientError):
        message = error.response.get("Error", {}).get("Message", "")
        return f"{error.operation_name} was refused: {_unsigned(message)} ({error_code(error)})"
    if "Invalid header value" in str(error):  # It goes on to quote the token.
        return "the AWS access key id or session token holds a line break"
    return _unsigned(str(error))


def _unsigned(text: str) -> str:
    """Drop what an error may quote of the request: its headers, and its address's secrets."""
    text = text.partition("The Canonical String")[0].strip()
    return re.sub(r"(?<=://)[^/\s]*@|(?<=[/\w])\?[^\s\"]+", "", text)


@contextmanager
def explained() -> Iterator[None]:
    """Turn botocore's errors into a ServiceError of one line."""
    try:
        yield
    except AWS_ERRORS as error:
        raise ServiceError(explain(error)) from error


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error_code(error) not in codes:
            raise
