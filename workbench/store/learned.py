"""What crystallizing has learned: large JSON, stored once under the hash of its content."""

from hashlib import sha256
from typing import Any

from sqlalchemy import bindparam, select

from workbench.core.values import decode, encode
from workbench.store import schema
from workbench.store.session import Session

_read = select(schema.learned.c.content).where(schema.learned.c.digest == bindparam("digest"))


def row_of(value: Any) -> tuple[str, str]:
    content = encode(value)
    return sha256(content.encode()).hexdigest(), content


def read(session: Session, digest: str) -> Any:
    """None if nothing has that digest."""
    row = session.row(_read, digest=digest)
    return decode(row[0]) if row else None
