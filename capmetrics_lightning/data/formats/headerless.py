"""Text files without a header: rows of an id and a caption, or just one caption a line."""

import re
from collections.abc import Iterator

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.records import Entry, read_id, record_entries, row_id
from capmetrics_lightning.data.formats.table_rows import Row, caption_in, id_in, split_rows
from capmetrics_lightning.support.ids import some

# Flickr's files count the captions of an image within its id: 71.jpg#0, 71.jpg.1#0, 71#enc#0.
_CAPTION_NUMBER = re.compile(r"#[a-z]+#\d+$|(?:(?<=\.jpg|\.png)|(?<=\.jpeg|jpg\.\d)|(?<=\d{6}))#\d+$")
_ID_AND_BLANK = re.compile(r"((?=[^\s,;|]*\d)[^\s,;|]+) +(?![,;|\s])([^\t]*)")
_ID_AND_DELIMITER = re.compile(r"[^\s,;|]+ *[,;|]|.*\t")
_CHARADES_STA = re.compile(r"(\S+) ([\d.]+) ([\d.]+)##(.*)")
_LSMDC_TIME = re.compile(r"\d\d\.\d\d\.\d\d\.\d{3}")
_COMMENTS = re.compile(r"(?:#(?: .*)?\n|\n)*")
_FILE_NAME = re.compile(r".+\.(?:[a-z]{3}|mp[34]|webm|jpeg|flac)", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_NO_PLAIN_CAPTION = re.compile(r"""\t|^[][{}],?$|"\w+":|[,;|]["'A-Za-z]|\||\.(jpe?g|png|mp4|avi|mkv|webm|wav)\b""")
_FENCE_OR_COMMENT = re.compile(r"```|//|/\*")
_REMEDY = "A table needs a header that names its id and caption columns, or rows of just an id and a caption."
_NAMING = "If that is a header, name its columns with caption_field= and id_field=, which also takes 'row' for none."


def headerless_entries(text: str, wanted: Wanted, source: str) -> Iterator[Entry]:
    """Choose the layout that most lines have. ``source`` names the file in warnings."""
    # Comments head MSVD's list. They become blank lines, so that the others keep their numbers.
    body = _COMMENTS.sub(lambda found: "\n" * found[0].count("\n"), text, count=1)
    body = body if body.strip() else text
    lines = [(number, line.strip(" ")) for number, line in enumerate(body.split("\n"), 1) if line.strip()]

    def share(pattern: re.Pattern[str]) -> float:
        return sum(bool(pattern.match(line)) for _, line in lines) / len(lines)

    if _FENCE_OR_COMMENT.match(lines[0][1]) and "\t" not in lines[0][1]:
        raise ValueError(f"Line {lines[0][0]}, {lines[0][1]!r:.80}, is a code fence or a comment. Remove such lines.")
    if not (wanted.id_field or wanted.caption_field):
        if share(_CHARADES_STA) == 1:
            return _charades_sta(lines, wanted)
        if share(_ID_AND_BLANK) > 0.9:
            rows = [(number, line.split(maxsplit=1)) for number, line in lines]
            return _ids_and_captions(rows, wanted)
        if share(_ID_AND_DELIMITER) >= 0.5:
            return _ids_and_captions(_delimited(body, lines[0][1], source), wanted)
        if sum(bool(_NO_PLAIN_CAPTION.search(line)) for _, line in lines) <= len(lines) / 2:
            return _lines(text, wanted)
    raise ValueError(f"This is neither JSON nor a known table; it starts with {lines[0][1]!r:.80}. {_REMEDY}")


def _lines(text: str, wanted: Wanted) -> Iterator[Entry]:
    """A blank line keeps its place, or all later captions would meet the wrong references."""
    lines = text.removesuffix("\n").split("\n")
    if not wanted.is_paired:
        raise ValueError(
            f"This is neither JSON nor a known table; it starts with {lines[0]!r:.80}. {_REMEDY} Files of one caption "
            "a line have no ids, so they are read only together, by evaluate(predictions, references) or the command."
        )
    for number, line in enumerate(lines, 1):
        caption = line.strip() or ("" if wanted.role == "predictions" else None)
        yield Entry(row_id(number), f"line {number}", caption, fields=("line",))


def _charades_sta(lines: list[tuple[int, str]], wanted: Wanted) -> Iterator[Entry]:
    for number, line in lines:
        record = dict(zip(("id", "start", "end", "text"), _CHARADES_STA.findall(line)[0], strict=True))
        yield from record_entries(record, Wanted(wanted.role, "id", "text"), f"line {number}")


def _delimited(text: str, first_line: str, source: str) -> list[Row]:
    """Return the rows without a last column of scores or seconds, LSMDC's times, or S2VT's column for the model."""
    delimiter = "\t" if "\t" in first_line else [*re.findall(r"[,;|]", first_line), "\t"][0]
    rows = split_rows(text, delimiter, 0, source)
    if all(len(cells) == 6 and all(map(_LSMDC_TIME.fullmatch, cells[1:5])) for _, cells in rows):
        return [(line, [cells[0], cells[5]]) for line, cells in rows]
    if all(len(cells) > 2 and _NUMBER.fullmatch(cells[2]) and not _NUMBER.fullmatch(cells[1]) for _, cells in rows):
        return [(line, cells[:2] + cells[3:]) for line, cells in rows]
    has_model = delimiter == "\t" and len({cells[0] for _, cells in rows}) == 1 and any(rows[0][1][2:3])
    return [(line, cells[has_model:]) for line, cells in rows]


def _ids_and_captions(rows: list[Row], wanted: Wanted) -> Iterator[Entry]:
    for line, cells in rows:
        if len(cells) == 1 and 2 * sum(len(others) > 1 for _, others in rows) > len(rows):
            raise ValueError(
                f"Line {line}, {cells[0]!r:.80}, has no id or no caption. If it belongs to the line before, join them."
            )
        if len(cells) < 2 or any(cells[2:]) or (len(cells[0].split()) > 1 and not _FILE_NAME.fullmatch(cells[0])):
            remedy = f"{_REMEDY} {_NAMING}" if line == rows[0][0] else _REMEDY
            raise ValueError(f"No known header was found, and line {line} is {some(cells, 12)}. {remedy}")
    numbered = [any(map(str.isdigit, cells[0])) for _, cells in rows]
    if len(rows) > 1 and not numbered[0] and all(numbered[1:]) and len(rows[0][1][1].split()) <= 2:
        raise ValueError(
            f"The first row, {some(rows[0][1][:2])}, looks like a header with unknown names. Name its columns with "
            "id_field= and caption_field=, or put the header 'id', 'caption' above it."
        )
    for line, (name, cell, *_) in rows:
        place = f"line {line}"
        record = {"id": read_id(id_in(_CAPTION_NUMBER.sub("", name)), place), "value": caption_in(cell, wanted)}
        yield from record_entries(record, Wanted(wanted.role, "id", "value"), place)
