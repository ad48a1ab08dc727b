"""The bodies and queries of the HTTP API, besides those that start a run."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from concilio.api.archive import Archive
from concilio.hosting.listing import Described
from concilio.hosting.requests import Body, Definition, Name
from concilio.journal.summary import Query, Summary
from concilio.journal.values import RunStatus
from concilio.server.callers import Caller
from concilio.values import Outcome

Moment = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]
Reason = Annotated[str, Field(max_length=100_000, description="It goes into the record.")]


class Accepted(BaseModel):
    id: str


class StatusBody(Accepted):
    status: RunStatus


class Page(BaseModel):
    runs: list[Summary]
    next: str | None = Field(description="Give it as `before` for the next page.")


class Search(BaseModel):
    q: str | None = Field(
        default=None,
        max_length=1000,
        description='Words and "quoted phrases" that must all occur, or the start of an id.',
    )
    status: RunStatus | None = None
    outcome: Outcome | None = None
    ceremony: str | None = Field(default=None, max_length=1000)
    model: str | None = Field(default=None, max_length=1000, description="Part of a model's name.")
    since: Moment | None = Field(default=None, description="UTC, unless it says otherwise.")
    before: str | None = Field(
        default=None, pattern=r"^[0-9a-f]{32}$", description="A page's `next`."
    )
    limit: int = Field(default=25, ge=1, le=500)

    def query(self, limit: int | None) -> Query:
        return Query(**self.model_dump(exclude={"q", "limit"}), text=self.q, limit=limit)

    async def page(self, archive: Archive) -> Page:
        found = await archive.runs(self.query(self.limit + 1))
        runs = found[: self.limit]
        return Page(runs=runs, next=runs[-1].id if len(found) > self.limit else None)


class Defined(Described):
    definition: dict[str, Any]


class ToCheck(Body):
    ceremony: Definition


class Cancellation(Body):
    reason: Reason | None = None


class AnswerBody(Body):
    subject: Name | None = Field(default=None, description="Which gate or seat, if several wait.")
    shown: Name | None = Field(
        default=None, description="The question's `digest`. If it has changed, this is refused."
    )
    by: Name | None = Field(default=None, description="Your name, on a server without tokens.")
    roles: list[Name] = Field(default=[], max_length=64, description="Your roles, likewise.")

    def details(self, caller: Caller) -> dict[str, Any]:
        who = caller.stating(self.by, self.roles)
        return {"by": who, "subject": self.subject, "shown": self.shown, "queue": True}


class Rejection(AnswerBody):
    reason: Reason


class Approval(Rejection):
    choose: Name | None = Field(
        default=None, description="A proposal's id or author, in place of the judge's winner."
    )


class SeatAnswer(AnswerBody):
    text: str = Field(description="The proposal of a person's seat.")
