"""Cancel or terminate an execution in someone's name. It may be another program's."""

import logging

from luigi_swf._client.execution import Execution
from luigi_swf._protocol import authors, names
from luigi_swf._protocol.authors import Author
from luigi_swf._swf import aws
from luigi_swf.errors import ServiceError

logger = logging.getLogger("luigi_swf")


def cancel(execution: Execution, by: Author) -> None:
    """Signal who is cancelling, and then request the cancel.

    SWF's request has no field for an author. A signal after it could find the run closed.
    """
    try:
        if by:
            execution.signal(names.CANCELLER_SIGNAL, authors.line(by))
    except ServiceError as error:
        if aws.error_code(error.__cause__ or error) not in aws.DENIED:
            raise
        logger.warning("Your name and reason are not recorded: %s", error)
    execution.request_cancel()


def terminate(execution: Execution, by: Author) -> None:
    execution.terminate(by.get("reason", "terminated with luigi-swf"), authors.line(by))
