"""Cases in CSV and TSV, as spreadsheets and people save them. Every value stays text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise

from pytest_promptopt.suite.cases_rows import BadRow, Row, fold

_SEPARATORS = "\t,;|"
_SAMPLE = 50
_NAME = re.compile(r"\s*[^\W\d](?:[\w ()/-]{0,40})")
Cells = tuple[int, list[str]]


def read(document: str) -> Iterator[Row]:
    limit = csv.field_size_limit(len(document) + 1)
    try:
        yield from _cases(document)
    finally:
        csv.field_size_limit(limit)


def _cases(document: str) -> Iterator[Row]:
    document = document.replace("\n\ufeff", "\n")  # Where files were joined end to end.
    if declared := re.match(r'"?sep=(.)"?.*', document):  # Excel's own hint.
        separator, document = declared[1], document[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda each: _fit(_sample(document, each)))
    sample = _sample(document, separator)
    header_line, header = _header(sample) if sample else (0, [])
    # Spaces around the names show a table laid out by hand. Otherwise, spaces are data.
    spaced = len(header) > 1 and all(
        left.endswith(" ") or right.startswith(" ") for left, right in pairwise(header)
    )
    names: list[str] = []
    for line, cells in _rows(document, separator, header_line, spaced):
        if spaced:
            cells = [cell.strip() for cell in cells]
        if not names:
            header, names = cells, _names(line, cells)
            needed = max(index for index, name in enumerate(names) if name) + 1
        elif cells != header:  # Joined files repeat it.
            if len(cells) != len(names) or "" in names:
                _check(line, cells, names, needed)
            yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name}


def _rows(document: str, separator: str, first: int = 1, spaced: bool = False) -> Iterator[Cells]:
    """The rows that hold something, from the line `first`."""
    skipped = max(first - 1, 0)
    lines = islice(io.StringIO(document), skipped, None)
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=spaced)
    line = skipped + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise BadRow(
            line,
            "a quotation mark is not closed, or text follows it. Put the whole value in "
            'quotation marks, and write each one inside it twice ("")',
        ) from None


def _sample(document: str, separator: str) -> list[Cells]:
    rows: list[Cells] = []
    with suppress(BadRow):
        rows.extend(islice(_rows(document[:1_000_000], separator), _SAMPLE))
    return rows


def _fit(sample: list[Cells]) -> tuple[bool, int, int]:
    """How well a separator makes a table: a header of several names, and rows as wide."""
    if not sample:
        return False, 0, 0
    header = _header(sample)[1]
    return len(header) > 1, sum(len(cells) == len(header) for _, cells in sample), len(header)


def _header(sample: list[Cells]) -> Cells:
    """The first row that is not a title or a note above the table."""
    width = Counter(len(cells) for _, cells in sample[1:] or sample).most_common(1)[0][0]
    for index, (line, cells) in enumerate(sample[:-1][:10]):
        filled = sum(bool(cell.strip()) for cell in cells)
        gaps = [later - line > n for n, (later, _) in enumerate(sample[index + 1 : index + 4], 1)]
        if width == 1:
            title = gaps[0] and len(sample[index + 1][1][0].split()) == 1 < len(cells[0].split())
        else:
            title = filled == 1 or (any(gaps) and filled < _names_after_gap(sample, index, gaps))
        # "# of items" may be a column's name; a comment has spaces after its commas.
        comment = re.match(r"#+ ?\S+ \S", cells[0]) and all(c[:1] in " " for c in cells[1:])
        if not title and not comment:
            return sample[0] if index and _is_prose(sample[0], (line, cells)) else (line, cells)
    return sample[0]


def _names_after_gap(sample: list[Cells], index: int, gaps: list[bool]) -> int:
    """How many cells are filled below an empty row, if all of them could be a header's."""
    cells = sample[index + 1 + gaps.index(True)][1]
    return sum(bool(cell.strip()) for cell in cells if _NAME.fullmatch(cell))


def _is_prose(first: Cells, row: Cells) -> bool:
    """Whether a row is rather a sentence with a comma, right under a single column's name."""
    under_a_name = row[0] == first[0] + 1 and len(first[1]) == 1 and " " not in first[1][0]
    return under_a_name and any(cell.startswith(" ") for cell in row[1])


def _names(line: int, header: list[str]) -> list[str]:
    names = [cell.strip() for cell in header]
    for name, count in Counter(map(fold, filter(None, names))).items():
        if count > 1:
            raise BadRow(line, f"two columns are named '{name}'. The first row must name each once")
    return names


def _check(line: int, cells: list[str], names: list[str], needed: int) -> None:
    if len(cells) < needed or "".join(cells[len(names) :]).strip():
        raise BadRow(
            line,
            f"the header has {needed} columns, but this row has {len(cells)} "
            f"(columns: {', '.join(filter(None, names))[:200]}). Give every column a value, "
            "empty or not, and put quotation marks around one that holds the separator",
        )
    for number, (name, cell) in enumerate(zip(names, cells, strict=False), 1):
        # pandas saves its row numbers as a first column with no name.
        if not name and cell.strip() and not (number == 1 and cell.isdigit()):
            raise BadRow(line, f"column {number} has a value here, but no name in the header")
