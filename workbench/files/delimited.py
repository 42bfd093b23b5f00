"""CSV and TSV text as rows."""

import csv
import io
import re
from collections import Counter
from itertools import dropwhile, islice

from workbench.files.layout import SAMPLE_ROWS, Grid, Row, is_comment
from workbench.files.source import Source, excerpt

DELIMITERS = ",;\t|"
ONE_COLUMN = ""

_NEVER_IN_TEXT = "\ud800"  # decoding never yields half a surrogate pair
_DECLARATION = re.compile(r'("?)sep=([^\r\n])\1[,;\t]*(?=[\r\n]|\Z)', re.IGNORECASE)
_AMOUNT_IN_PROSE = re.compile(r" \W?\d{1,3},\d{3}\b")
_BLANK_LINE = re.compile(r"\n\s*\n")
_QUOTED = re.compile(r'(?<![^,;\t|\r\n ])(?:"[^"]*+")++')
_RECORD = re.compile(rf'(?:[^"\r\n]++|{_QUOTED.pattern}|")++')


def read_grid(
    source: Source, text: str, *, delimiter: str | None, header_row: int | None, quotes: bool
) -> Grid:
    if declared := _DECLARATION.match(text):
        text = text[declared.end() :]  # its line end stays, so that lines keep their numbers
        delimiter = declared[2] if delimiter is None else delimiter
    stream = io.StringIO(text, newline="")
    skipped = list(islice(stream, (header_row or 1) - 1))
    start = sum(map(len, skipped))
    sample = _sample(text, start)
    if sample and "\0" in sample[0]:
        raise source.invalid("it holds binary data. Save it as CSV, or pass its encoding=.")
    if sample and sample[0].startswith("```") and header_row is None:
        raise source.invalid("it starts with a code fence. Remove the ``` lines around the table.")
    if delimiter is None:
        sample = list(dropwhile(is_comment, sample)) or sample
        has_gap = bool(_BLANK_LINE.search(text[start : start + 1000].strip()))
        delimiter = _find_delimiter(
            source, sample, header_known=header_row is not None, has_gap=has_gap
        )
    first = next((line for line in sample if delimiter in line), "")
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    reader = csv.reader(
        stream,
        delimiter=delimiter or _NEVER_IN_TEXT,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=0 < first.count(delimiter + " ") == first.count(delimiter),
        strict=True,
    )
    rows: list[Row] = []
    lines: list[int] = []
    line = first_line = len(skipped) + 1
    try:
        for row in reader:
            if "".join(row).strip():
                rows.append(tuple(row))  # the garbage collector soon stops visiting tuples of text
                lines.append(line)
            line = first_line + reader.line_num
    except csv.Error as error:
        fault = "is never closed" if "end of data" in str(error) else "has text after its end"
        raise source.invalid(
            f'a quote that opens in this row {fault}. Close it and double any quote inside (""), '
            "or pass quotes=False if quotes are ordinary text in this file.",
            line,
        ) from None
    return Grid(rows, lines, delimiter)


def _sample(text: str, start: int) -> list[str]:
    """The first rows that are not blank, with each quoted cell reduced to a pair of quotes."""
    records = (match[0] for match in _RECORD.finditer(text, start) if match[0].strip())
    return [_QUOTED.sub('""', record) for record in islice(records, SAMPLE_ROWS)]


def _find_delimiter(source: Source, sample: list[str], *, header_known: bool, has_gap: bool) -> str:
    """The delimiter that splits the most rows into the same number of cells."""
    if source.path.suffix.lower() in (".tsv", ".tab") and any("\t" in line for line in sample):
        return "\t"
    scores = {}
    for mark in DELIMITERS:
        counts = Counter(line.count(mark) for line in sample if mark in line)
        if counts and (mark in sample[0] or not header_known):
            scores[mark] = max((rows, count) for count, rows in counts.items())
    # Below a title, a mark is a delimiter only if it makes a table; otherwise it is punctuation.
    in_every_line = [mark for mark in scores if all(mark in line for line in sample)]
    candidates = [
        mark
        for mark, (_, count) in scores.items()
        if mark in sample[0] or (not in_every_line and _makes_table(sample, mark, count))
    ]
    if not candidates:
        if "," in scores:
            _check_one_column(source, sample, scores[","][1], has_gap=has_gap)
        return ONE_COLUMN
    best, *others = sorted(candidates, key=scores.__getitem__, reverse=True)
    if others and scores[others[0]] == scores[best]:
        raise source.invalid(
            f"both {best!r} and {others[0]!r} could separate the cells of {excerpt(sample[0])}. "
            f"Pass delimiter={best!r} or delimiter={others[0]!r}."
        )
    return best


def _is_regular(sample: list[str], mark: str, count: int) -> bool:
    """Whether most lines have `count` marks, from the first one that does."""
    counts = [line.count(mark) for line in sample]
    table = counts[counts.index(count) :]
    return len(table) > 1 and table.count(count) >= 0.75 * len(table)


def _makes_table(sample: list[str], mark: str, count: int) -> bool:
    if mark != ",":
        return _is_regular(sample, mark, count)
    with_commas = [line for line in sample if "," in line]
    if ", " in with_commas[0] or _AMOUNT_IN_PROSE.search(with_commas[0]):
        return False
    return _is_regular(sample, mark, count) or 2 * len(with_commas) >= len(sample)


def _check_one_column(source: Source, sample: list[str], commas: int, *, has_gap: bool) -> None:
    if has_gap and _is_regular(sample, ",", commas):
        raise source.invalid(
            f"{excerpt(sample[0])} could be a title or the name of the only column. "
            "Pass delimiter=',' for a table under a title, or delimiter='' for a single column."
        )
    source.notes.append(
        f"Read as the one column {excerpt(sample[0])}, with commas as part of its text. "
        "Pass header_row= if that is a title."
    )
