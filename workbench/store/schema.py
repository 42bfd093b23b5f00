"""The tables of a model. JSON is text; an absent value is 0 or "", which binds faster than NULL."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    literal_column,
)

REVISION = "0001"

metadata = MetaData()

# Only INTEGER makes a SQLite primary key the row's own address.
Number = BigInteger().with_variant(Integer, "sqlite")
# Byte order, so that both databases sort names alike.
Name = Text().with_variant(Text(collation="C"), "postgresql")


def _table(name: str, *key: str, **columns: Any) -> Table:
    by_rowid = len(key) == 1 and columns[key[0]] is Number
    wide = "content" in columns or "result" in columns or "document" in columns
    return Table(
        name,
        metadata,
        *(
            Column(column, kind, primary_key=column in key, nullable=False, autoincrement=False)
            for column, kind in columns.items()
        ),
        sqlite_with_rowid=by_rowid or wide,
    )


# One row. `tick` counts commits, and `touched` elsewhere is the tick of a row's last change.
head = _table(
    "head",
    "id",
    id=Number,
    uid=Text,
    file=Text,
    tick=Number,
    last_event=Number,
    last_version=Number,
    last_attempt=Number,
)
places = _table("places", "id", id=Name, touched=Number, state=Text)
lanes = _table("lanes", "id", id=Name, touched=Number, state=Text)
settings = _table("settings", "id", id=Name, touched=Number, state=Text)

inscriptions = _table(
    "inscriptions",
    "lane",
    "version",
    lane=Name,
    version=Number,
    at=Double,
    actor=Text,
    origin=Text,
    fingerprint=Text,
    document=Text,
)

events = _table(
    "events",
    "id",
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
events.append_column(Column("format", Integer, nullable=False, server_default="1"))

# Immutable. A row with no place holds a fire's result.
versions = _table(
    "versions",
    "seq",
    seq=Number,
    token=Number,
    version=Number,
    place=Name,
    event=Number,
    at=Double,
    author=Text,
    correlation=Text,
    visits=Text,
    extra=Text,
    data=Text,
)
_revised = versions.c.version > literal_column("1")
Index("later_versions", versions.c.token, sqlite_where=_revised, postgresql_where=_revised)
blobs = _table("blobs", "digest", digest=Name, content=Text)

# The marking.
tokens = _table("tokens", "place", "id", place=Name, id=Number, seq=Number, claimed=Integer)

# Fires in flight. One with no worker waits for `wake_at`.
claims = _table(
    "claims",
    "attempt",
    attempt=Number,
    lane=Name,
    version=Number,
    worker=Text,
    started=Double,
    wake_at=Double,
    inputs=Text,
    progress=Text,
)

# What a lane remembers about a token: that it has seen it, or parked it.
marks = _table(
    "marks", "token", "lane", token=Number, lane=Name, place=Name, kind=Text, event=Number
)
Index("marks_by_lane", marks.c.lane, marks.c.kind)

# A lane's own index of the tokens behind its cursor. It can always be rebuilt.
agenda = _table(
    "agenda",
    *("lane", "alias", "shelf", "key", "rank", "token"),
    lane=Name,
    alias=Name,
    shelf=Integer,
    key=Name,
    rank=LargeBinary,
    token=Number,
)
Index("agenda_by_token", agenda.c.token, agenda.c.lane, agenda.c.alias)

# Every key that a place has ever accepted. The field "" lists loaded files.
accepted = _table("accepted", "place", "field", "value", place=Name, field=Name, value=Name)

spend = _table("spend", "day", "scope", day=Number, scope=Name, usd=Double, tokens=Number)
# What previews have bought.
answers = _table("answers", "lane", "request", lane=Name, request=Name, result=Text)
# Free paths, and the evidence for them. Immutable.
learned = _table("learned", "digest", digest=Name, content=Text)
requests = _table("requests", "key", key=Name, at=Double, fingerprint=Text, result=Text)
workers = _table("workers", "id", id=Name, heartbeat=Double, state=Text)
