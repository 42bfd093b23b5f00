"""The words of a text, for searching. No rule here needs to know the text's language."""

import unicodedata
from collections.abc import Iterator
from itertools import takewhile

import regex

STEM = 3
"""Two forms of a word start with at least this many of the same letters."""
_LONGEST = 64

_UNSPACED = "".join(
    rf"\p{{scx={script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
)
_LETTER = r"[\p{L}\p{M}\p{N}]"
_WORD = regex.compile(
    rf"([{_LETTER}&&[{_UNSPACED}]]+)|[{_LETTER}--[{_UNSPACED}]]+|\p{{Extended_Pictographic}}",
    regex.V1,
)
# What people leave out when they type: accents, Hebrew and Arabic vowels, and the Arabic article.
# The marks of other scripts are letters in their own right.
_OPTIONAL = regex.compile(
    r"[\u0300-\u036f\u0640\p{Default_Ignorable_Code_Point}[\p{Mn}&&[\u0590-\u06ff]]]"
    r"|\b\u0627\u0644(?=\w{3})",
    regex.V1,
)
_STROKED = str.maketrans({"\u0131": "i", "ł": "l", "ø": "o", "đ": "d", "æ": "ae", "œ": "oe"})
_ONE_IS_A_WORD = regex.compile(r"[\p{Han}\p{Hangul}]")


def fold(text: str) -> str:
    """Without case or accents, and with one spelling for what Unicode has several of."""
    if text.isascii():
        return text.lower()
    apart = unicodedata.normalize("NFKD", text.replace("\N{ZERO WIDTH SPACE}", " ")).casefold()
    return unicodedata.normalize("NFC", _OPTIONAL.sub("", apart).translate(_STROKED))


def words(text: str) -> Iterator[str]:
    """Where a script has no spaces between words, each pair of characters stands for one."""
    for match in _WORD.finditer(fold(text)):
        run = match[0]
        if match[1] and len(run) > 1:
            yield from map(str.__add__, run, run[1:])
            yield from _ONE_IS_A_WORD.findall(run)
        else:
            yield run[:_LONGEST]


def may_inflect(word: str) -> bool:
    return len(word) >= STEM and not any(map(str.isdigit, word))


def differ_in_ending(one: str, other: str) -> bool:
    """As "policy" and "policies" do."""
    shared, longer = sum(takewhile(bool, map(str.__eq__, one, other))), max(len(one), len(other))
    if shared == STEM:
        return len(one) + len(other) == 2 * STEM + 1
    return shared > STEM and shared >= 0.55 * longer
