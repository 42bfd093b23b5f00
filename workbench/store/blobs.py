"""Large fields are stored once, under the hash of their content."""

from hashlib import sha256

import msgspec

from workbench.core.tokens import Token
from workbench.core.values import decode, encode
from workbench.errors import StorageError
from workbench.store import statements
from workbench.store.session import Row, Session

BLOB_BYTES = 64 * 1024
INLINE_CHARACTERS = BLOB_BYTES // 4  # no shorter text can hold a large field, even in UTF-8

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def split(text: str, blobs: dict[str, str]) -> str:
    """The stored form of a token's JSON, with its large parts moved to `blobs`.

    It is the object itself; or a list of [field, value] and [field, null, digest]; or, when that
    is still large, the list's own digest as a string. So no row is much over BLOB_BYTES.
    """
    fields = _decode_fields(text)
    if len(text) <= BLOB_BYTES and all(len(raw) <= BLOB_BYTES for raw in fields.values()):
        return text
    outline = encode(
        [
            (name, None, _keep(bytes(raw), blobs)) if len(raw) > BLOB_BYTES else (name, raw)
            for name, raw in fields.items()
        ]
    )
    return outline if len(outline) <= BLOB_BYTES else encode(_keep(outline.encode(), blobs))


def _keep(content: bytes, blobs: dict[str, str]) -> str:
    digest = sha256(content).hexdigest()
    blobs[digest] = content.decode()
    return digest


def _read(session: Session, digest: str) -> str:
    row = session.row(statements.read_blob, of_digest=digest)
    if row is None:
        raise StorageError(f"The model is damaged: blob {digest} is gone. Restore a backup.")
    return str(row[0])


def digests(session: Session, stored: str) -> list[str]:
    """The blobs that a stored form needs."""
    outline = decode(stored)
    if isinstance(outline, str):
        return [outline, *digests(session, _read(session, outline))]
    return [field[2] for field in outline if len(field) == 3] if isinstance(outline, list) else []


def join(session: Session, stored: str) -> str:
    """The whole JSON of a token, from its stored form."""
    if stored[0] == "{":
        return stored
    outline = decode(stored)
    if isinstance(outline, str):
        outline = decode(_read(session, outline))
    return encode(
        {
            name: msgspec.Raw(_read(session, digest[0])) if digest else value
            for name, value, *digest in outline
        }
    )


def read_token(session: Session, row: Row) -> Token:
    """The token in a row that starts with the columns of `versions`."""
    text = row[10]
    if text[0] != "{":
        text = join(session, text)
    return Token(*row[:10], text, decode(text))  # type: ignore[call-arg]
