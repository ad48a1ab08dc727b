"""What workers need: a heartbeat, a count of crashes, and the outbox's place in each journal."""

from alembic import op
from sqlalchemy import Column, Double, Integer, text

revision, down_revision = "0002", "0001"


def upgrade() -> None:
    for name in ("alive_until", "publishing_until"):
        op.add_column("runs", Column(name, Double, nullable=False, server_default="0"))
    for name in ("crashes", "progress", "summarised", "published"):
        op.add_column("runs", Column(name, Integer, nullable=False, server_default="0"))
    behind = text("published < summarised")
    op.create_index(
        "runs_unpublished", "runs", ["number"], sqlite_where=behind, postgresql_where=behind
    )
