import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from workbench import NotFound
from workbench.server.mcp.replies import HELD_REPLIES, MAX_REPLY_BYTES, Replies

MARK = re.compile(r"\[cut at ([\d,]+) of [\d,]+ \w+; read_more cursor=(\S+)]$")

texts = st.builds(
    str.__mul__,
    st.sampled_from(["a", "é", "😀", "\x01", '"']),
    st.sampled_from([0, 3, 400, 30_000]),
)
leaves = texts | st.none() | st.integers() | st.just(10**3000)
values = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.text("kéy", max_size=3), inner, max_size=4)
        | st.builds(lambda n: list(range(n)), st.integers(0, 9000))
        | st.builds(
            lambda n: {f"field {k}": "v" * (k % 900) for k in range(n)}, st.integers(0, 999)
        )
    ),
    max_leaves=8,
)


def bounded(page):
    text = json.dumps(page, ensure_ascii=False, separators=(",", ":"))
    assert len(text.encode()) <= MAX_REPLY_BYTES
    return page


def restored(replies, value):
    """What a patient reader ends up with."""

    def rest(mark):
        [(slot, part)] = bounded(replies.more("me", mark[2])).items()
        return slot, restored(replies, part)

    if isinstance(value, str) and (mark := MARK.search(value)):
        start = value[: mark.start()]
        return start.removesuffix("… ") + rest(mark)[1] if start else rest(mark)[1]
    if not (value and isinstance(value, list | dict)):
        return value
    *_, last = value
    mark = isinstance(last, str) and MARK.match(last)
    if isinstance(value, list):
        if not mark or mark[1] == "0":
            return [restored(replies, item) for item in value]
        return [restored(replies, item) for item in value[:-1]] + rest(mark)[1]
    fields = {name: restored(replies, v) for name, v in value.items() if not MARK.match(name)}
    slot, more = rest(mark) if mark else ("fields", {})
    return fields | (json.loads(more) if slot == "text" else more)


def nested(depth):
    return {"wide": "w" * 500, "deeper": [nested(depth - 1)]} if depth else "leaf"


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(values)
@example({"k" * 50_000: 1, "after": 2})
@example(nested(50) | {"also": nested(50)})
@example([[10**4000] * 9] * 9)
def test_every_page_is_bounded_and_together_they_lose_nothing(value):
    replies = Replies()
    page = bounded(replies.first_page("me", {"value": value}))

    assert restored(replies, page) == {"value": value}


def test_only_the_latest_replies_are_held():
    replies = Replies()
    pages = [replies.first_page("me", {"text": "x" * 30_000}) for _ in range(HELD_REPLIES + 1)]
    oldest, newest = (MARK.search(page["text"])[2] for page in (pages[0], pages[-1]))

    assert replies.more("me", newest)["text"]
    with pytest.raises(NotFound, match="Only recent replies are kept"):
        replies.more("me", oldest)
