"""The sentences in which every view of a record says the same things the same way."""

from concilio.journal.phrases.amounts import cost_of, duration, listed, money, spending
from concilio.journal.phrases.findings import doubts, dropped, finding_line, tally
from concilio.journal.phrases.people import Act, acts, commands_for, declined
from concilio.journal.phrases.reading import cited, looked_up, partly_read, unread
from concilio.journal.phrases.results import (
    LEAN,
    answer_to,
    baselines,
    dissent,
    firmness,
    gaps,
    holders,
    is_weighed,
    margin,
    robustness,
    step_name,
)
from concilio.journal.phrases.standing import caveats, lineage, weaknesses

__all__ = [
    "LEAN",
    "Act",
    "acts",
    "answer_to",
    "baselines",
    "caveats",
    "cited",
    "commands_for",
    "cost_of",
    "declined",
    "dissent",
    "doubts",
    "dropped",
    "duration",
    "finding_line",
    "firmness",
    "gaps",
    "holders",
    "is_weighed",
    "lineage",
    "listed",
    "looked_up",
    "margin",
    "money",
    "partly_read",
    "robustness",
    "spending",
    "step_name",
    "tally",
    "unread",
    "weaknesses",
]
