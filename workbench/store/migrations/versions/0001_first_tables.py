"""The first tables. Frozen: a change to the schema takes a new revision."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Text, text

revision = "0001"
down_revision = None

Number = BigInteger().with_variant(Integer, "sqlite")
Name = Text().with_variant(Text(collation="C"), "postgresql")


def _create(name: str, key: int, rowid: bool, /, *more: Column[Any], **kinds: Any) -> None:
    """The first `key` columns are the primary key."""
    columns = (
        Column(column, kind, primary_key=position < key, nullable=False, autoincrement=False)
        for position, (column, kind) in enumerate(kinds.items())
    )
    op.create_table(name, *columns, *more, sqlite_with_rowid=rowid)


def upgrade() -> None:
    counters = dict.fromkeys(("tick", "last_event", "last_version", "last_attempt"), Number)
    _create("head", 1, True, id=Number, uid=Text, file=Text, **counters)
    for name in ("places", "lanes", "settings"):
        _create(name, 1, False, id=Name, touched=Number, state=Text)
    about = dict.fromkeys(("actor", "origin", "fingerprint", "document"), Text)
    _create("inscriptions", 2, True, lane=Name, version=Number, at=Double, **about)
    _create(
        "events",
        1,
        True,
        Column("format", Integer, nullable=False, server_default="1"),
        id=Number,
        at=Double,
        type=Text,
        actor=Text,
        lane=Name,
        version=Number,
        place=Name,
        token=Number,
        inputs=Text,
        output=Number,
        outputs=Number,
        result=Number,
        duration=Double,
        detail=Text,
    )
    _create(
        "versions",
        1,
        True,
        seq=Number,
        token=Number,
        version=Number,
        place=Name,
        event=Number,
        at=Double,
        **dict.fromkeys(("author", "correlation", "visits", "extra", "data"), Text),
    )
    revised = text("version > 1")
    op.create_index(
        "later_versions", "versions", ["token"], sqlite_where=revised, postgresql_where=revised
    )
    _create("blobs", 1, True, digest=Name, content=Text)
    _create("tokens", 2, False, place=Name, id=Number, seq=Number, claimed=Integer)
    _create(
        "claims",
        1,
        True,
        attempt=Number,
        lane=Name,
        version=Number,
        worker=Text,
        started=Double,
        wake_at=Double,
        inputs=Text,
        progress=Text,
    )
    _create("marks", 2, False, token=Number, lane=Name, place=Name, kind=Text, event=Number)
    op.create_index("marks_by_lane", "marks", ["lane", "kind"])
    shelf = {"lane": Name, "alias": Name, "shelf": Integer}
    _create("agenda", 6, False, **shelf, key=Name, rank=LargeBinary, token=Number)
    op.create_index("agenda_by_token", "agenda", ["token", "lane", "alias"])
    _create("accepted", 3, False, place=Name, field=Name, value=Name)
    _create("spend", 2, False, day=Number, scope=Name, usd=Double, tokens=Number)
    _create("answers", 2, True, lane=Name, request=Name, result=Text)
    _create("learned", 1, True, digest=Name, content=Text)
    _create("requests", 1, True, key=Name, at=Double, fingerprint=Text, result=Text)
    _create("workers", 1, False, id=Name, heartbeat=Double, state=Text)
