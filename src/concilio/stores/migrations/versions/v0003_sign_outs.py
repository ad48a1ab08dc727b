"""The browser sessions that have ended, so that every replica refuses their cookies."""

from alembic import op
from sqlalchemy import Column, Double, Text

revision, down_revision = "0003", "0002"


def upgrade() -> None:
    op.create_table(
        "sign_outs",
        Column("session", Text, primary_key=True),
        Column("until", Double, nullable=False),
    )
