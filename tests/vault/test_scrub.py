import base64
import html
import json
import re
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.vault import REDACTED, scrub

SECRET = 's3c/r+t "k\'ey"<é>&😀\\=end'

ECHOES = {
    "plain": lambda text: text,
    "url": lambda text: quote(text, safe=""),
    "url keeping slashes": quote,
    "url in lower case": lambda text: re.sub("%..", lambda m: m[0].lower(), quote(text)),
    "url twice": lambda text: quote(quote(text, safe=""), safe=""),
    "form": quote_plus,
    "json": lambda text: json.dumps(text)[1:-1],
    "json in utf-8": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "json with escaped slashes": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "json in json": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "html": html.escape,
    "repr of bytes": lambda text: repr(text.encode())[2:-1],
    "header read as latin-1": lambda text: text.encode().decode("latin-1"),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64 for urls": lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "base64 in a url": lambda text: quote(base64.b64encode(text.encode()), safe=""),
}


@pytest.mark.parametrize("echo", ECHOES.values(), ids=ECHOES)
def test_a_secret_is_replaced_however_it_is_echoed(echo):
    assert scrub(f"saw {echo(SECRET)}.", [SECRET]) == f"saw {REDACTED}."


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    secret=st.text(st.characters(codec="utf-8"), min_size=2, max_size=20).map("k{}y".format),
    echo=st.sampled_from(["plain", "url", "form", "json", "html", "base64"]),
)
def test_any_secret_is_replaced_whole(secret, echo):
    assert scrub([f"«{ECHOES[echo](secret)}»"], [secret]) == [f"«{REDACTED}»"]


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_is_found_inside_a_longer_base64_message(user):
    encoded = base64.b64encode(f"{user}:{SECRET}!".encode()).decode()

    before, after = scrub(encoded, [SECRET]).split(REDACTED)

    assert len(before) <= 6
    assert len(after) <= 5


def test_keys_and_nested_values_are_scrubbed_and_the_original_is_untouched():
    value = {"first-key": [{"deep": "a first-key b"}, 1.5, None, True], "other-key": 2}
    original = json.dumps(value)

    assert scrub(value, ["first-key", "other-key"]) == {
        REDACTED: [{"deep": f"a {REDACTED} b"}, 1.5, None, True],
        f"{REDACTED} 2": 2,
    }
    assert json.dumps(value) == original


def test_a_secret_echoed_as_a_number_is_replaced():
    long = "123456789012345678901234"
    numbers = [482913, 482913.0, 7731, float(long), int(long), 48291]

    assert scrub(numbers, ["482913", "007731", long]) == [*[REDACTED] * 5, 48291]


def test_overlapping_secrets_leave_no_part_of_either():
    assert scrub("<abcdefghij>", ["abcdefg", "efghij", "cdef"]) == f"<{REDACTED}>"


def test_a_secret_saved_with_a_line_break_is_found_without_it():
    assert scrub("Bearer abcd1234", ["abcd1234\n"]) == f"Bearer {REDACTED}"


def test_a_very_short_secret_is_replaced_only_as_a_whole_word():
    assert scrub(["eu", "in eu-west", "neutral", 120], ["eu", "2", ""]) == [
        REDACTED,
        f"in {REDACTED}-west",
        "neutral",
        120,
    ]


def test_text_that_is_not_valid_unicode_is_scrubbed_too():
    assert scrub("\ud800 abcd1234", ["abcd1234"]) == f"\ud800 {REDACTED}"
