"""Tell a reader what to do next, in the terms of the commands or of the dashboard."""

from typing import NamedTuple


class Advice(NamedTuple):
    resume: str
    resume_domain: str
    queues: str


COMMANDS = Advice("`luigi-swf resume`", "`luigi-swf resume --all`", "`luigi-swf queues`")
BUTTONS = Advice("the Resume button", "“Resume the domain” under Queues", "the Queues page")
