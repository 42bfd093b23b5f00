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
_DECLARATION = re.compile(r'"?sep=([^\r\n])"?[,;\t]*(?=[\r\n]|\Z)', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^,;\t|\r\n ])(?:"[^"]*+")++')
_RECORD = re.compile(rf'(?:[^"\r\n]++|{_QUOTED.pattern}|")++')


def read_grid(
    source: Source, text: str, *, delimiter: str | None, header_row: int | None, quotes: bool
) -> Grid:
    if declared := _DECLARATION.match(text):
        text = text[declared.end() :]  # its line end stays, so that lines keep their numbers
        delimiter = declared[1] if delimiter is None else delimiter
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
        delimiter = _find_delimiter(source, sample, header_known=header_row is not None)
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


def _find_delimiter(source: Source, sample: list[str], *, header_known: bool) -> str:
    """The delimiter that splits the most rows into the same number of cells."""
    if source.path.suffix.lower() in (".tsv", ".tab") and any("\t" in line for line in sample):
        return "\t"
    scores = {}
    for delimiter in DELIMITERS:
        counts = Counter(line.count(delimiter) for line in sample if delimiter in line)
        if counts and (delimiter in sample[0] or not header_known):
            scores[delimiter] = max((rows, count) for count, rows in counts.items())
    if not scores:
        return ONE_COLUMN
    best, *tied = (delimiter for delimiter in scores if scores[delimiter] == max(scores.values()))
    if tied:
        in_first = [delimiter for delimiter in (best, *tied) if delimiter in sample[0]]
        if not in_first and _is_one_column(sample, best, scores[best][1]):
            return ONE_COLUMN
        raise source.invalid(
            f"both {best!r} and {tied[0]!r} could separate the cells of {excerpt(sample[0])}. "
            f"Pass delimiter={best!r} or delimiter={tied[0]!r}."
        )
    if best in sample[0] or not _is_one_column(sample, best, scores[best][1]):
        return best
    if in_header := [delimiter for delimiter in scores if delimiter in sample[0]]:
        return max(in_header, key=scores.__getitem__)
    if best == ",":
        source.notes.append(
            f"Read as the one column {excerpt(sample[0])}, with commas as part of its text. "
            "Pass header_row= if that is a title."
        )
    return ONE_COLUMN


def _is_one_column(sample: list[str], delimiter: str, count: int) -> bool:
    """Whether a mark that the first row lacks is punctuation, not a table under a title."""
    start = next(at for at, line in enumerate(sample) if line.count(delimiter) == count)
    table = sample[start:]
    even = sum(line.count(delimiter) == count for line in table)
    is_regular = len(table) > 1 and even >= 0.75 * len(table)
    if delimiter != ",":
        return not is_regular
    is_prose = ", " in table[0] or 2 * sum(", " in line for line in table) > len(table)
    if is_regular:
        return ", " in table[0] and " " not in sample[0].strip()
    return is_prose or 2 * sum("," in line for line in sample) < len(sample)
