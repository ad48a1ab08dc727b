"""The full-text index, and agreement in the list. `backfill.py` fills them for the stored runs."""

from alembic import op
from sqlalchemy import Column, LargeBinary, Text

from concilio.stores.schema import Number, create_words

revision, down_revision = "0005", "0004"


def upgrade() -> None:
    op.add_column("runs", Column("agreement", Text))
    op.add_column("indexes", Column("passages", LargeBinary))
    op.create_table("unindexed", Column("run", Number, primary_key=True, autoincrement=False))
    op.execute("INSERT INTO unindexed (run) SELECT number FROM runs")
    create_words(op.get_bind())
