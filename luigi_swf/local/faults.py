"""SWF's error replies."""

from luigi_swf.local.wire import Json


class Fault(Exception):
    """A refused request. `code` is what boto3 reports as the error code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def to_wire(self) -> Json:
        modelled = self.code.endswith("Fault")
        namespace = "com.amazonaws.swf.base.model" if modelled else "com.amazon.coral.service"
        return {"__type": f"{namespace}#{self.code}", "message": self.message}


def invalid(message: str) -> Fault:
    return Fault("ValidationException", message)


def unknown(what: str) -> Fault:
    return Fault("UnknownResourceFault", f"Unknown {what}")


def over_limit(message: str) -> Fault:
    return Fault("LimitExceededFault", message)


def unsupported(what: str) -> Fault:
    return Fault("UnsupportedOperationException", f"the local SWF server does not implement {what}")


def too_large(size: int, limit: int) -> Fault:
    return invalid(f"the request takes {size} bytes with its headers; the limit is {limit}")
