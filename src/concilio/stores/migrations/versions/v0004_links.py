"""Which runs follow, supersede or judge again an earlier one."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

revision, down_revision = "0004", "0003"


def upgrade() -> None:
    digits = Text().with_variant(Text(collation="C"), "postgresql")
    op.create_table(
        "links",
        Column("run", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("kind", Text, primary_key=True),
        Column("earlier", digits, primary_key=True, index=True),
    )
