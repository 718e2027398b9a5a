"""boto3 clients, and what their errors mean. Importing this module loads botocore."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    HTTPClientError,
    NoCredentialsError,
)
from botocore.exceptions import ConnectionError as BotoConnectionError

from luigi_swf import config
from luigi_swf.errors import ConfigError, ServiceError

AWS_ERRORS = (BotoCoreError, ClientError)
DEFAULT_REGION = "us-east-1"
_TRANSIENT_CODES = {"ThrottlingException", "Throttling", "LimitExceededFault", "RequestTimeout"}
# SWF holds a poll for 60 s, which is also botocore's default read timeout.
_CLIENT_CONFIG = Config(
    connect_timeout=10,
    read_timeout=70,
    max_pool_connections=1000,
    retries={"mode": "standard", "total_max_attempts": 3},
)
_LOCAL_CONFIG = Config(
    proxies={},
    defaults_mode="legacy",  # type: ignore[arg-type]  # "auto" would ask EC2's metadata service
    use_fips_endpoint=False,
    use_dualstack_endpoint=False,
)


def client(
    service: str, access_key_id: str | None = None, secret_access_key: str | None = None
) -> Any:
    """Make a client from the given keys, else the config's, else boto3's usual chain."""
    import boto3

    if not access_key_id and not secret_access_key:
        access_key_id = config.text("aws_access_key_id")
        secret_access_key = config.text("aws_secret_access_key")
    if bool(access_key_id) != bool(secret_access_key):
        raise ConfigError("give both aws_access_key_id and aws_secret_access_key, or neither")
    with explained():
        session: Any = boto3.Session(access_key_id, secret_access_key)
        try:
            region = session.region_name or DEFAULT_REGION
            return _tuned(session.client(service, region_name=region, config=_CLIENT_CONFIG))
        except ValueError as error:
            raise ConfigError(f"bad AWS settings: {error}") from error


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
        config=_CLIENT_CONFIG.merge(_LOCAL_CONFIG),
    )
    return _tuned(made)


def _tuned(made: Any) -> Any:
    for operation in ("PollForDecisionTask", "GetWorkflowExecutionHistory"):
        made.meta.events.register(f"before-parse.swf.{operation}", _take_events)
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
    return isinstance(error, BotoConnectionError | HTTPClientError)


def is_unknown(error: BaseException) -> bool:
    """Tell whether SWF does not know the domain, type, run or task that a call names."""
    return error_code(error) == "UnknownResourceFault"


def is_refusal(error: BaseException) -> bool:
    """Tell whether the service has said no to the request itself. Credentials may be renewed."""
    is_answer = isinstance(error, ClientError) and not is_transient(error)
    return is_answer and not error_code(error).startswith("ExpiredToken")


def explain(error: BaseException) -> str:
    if isinstance(error, NoCredentialsError):
        return "no AWS credentials found: set AWS_PROFILE or the access keys, or use --local"
    if isinstance(error, ClientError):
        message = error.response.get("Error", {}).get("Message", "")
        return f"{error.operation_name} was refused: {message} ({error_code(error)})"
    return str(error)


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
