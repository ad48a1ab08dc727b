"""Journals, their texts and summaries, and judges' calibrations."""

from alembic import op
from sqlalchemy import Column, Double, Integer, LargeBinary, Text

from concilio.stores.schema import Digits, Number

revision, down_revision = "0001", None


def upgrade() -> None:
    op.create_table(
        "runs",
        Column("number", Number, primary_key=True),
        Column("id", Digits, nullable=False, unique=True),
        *(Column(name, Integer, nullable=False) for name in ("epoch", "calls")),
        *(Column(name, Text, nullable=False) for name in ("ceremony", "title", "status", "models")),
        *(Column(name, Text) for name in ("driver", "outcome", "attendance")),
        Column("started", Double, nullable=False),
        *(Column(name, Double) for name in ("ended", "cost")),
        sqlite_autoincrement=True,
    )
    op.create_index("runs_by_status", "runs", ["status", "number"])
    op.create_index("runs_by_driver", "runs", ["driver"])
    op.create_table(
        "indexes",
        Column("run", Number, primary_key=True, autoincrement=False),
        *(Column(name, Text, nullable=False) for name in ("figures", "search")),
    )
    op.create_table(
        "events",
        Column("run", Number, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("body", LargeBinary, nullable=False),
    )
    op.create_table(
        "texts",
        Column("run", Number, primary_key=True),
        Column("hash", Digits, primary_key=True),
        *(Column(name, LargeBinary, nullable=False) for name in ("salt", "deflated")),
    )
    op.create_table(
        "calibrations",
        Column("number", Number, primary_key=True),
        Column("judge", Text, nullable=False, index=True),
        Column("result", Text, nullable=False),
    )
