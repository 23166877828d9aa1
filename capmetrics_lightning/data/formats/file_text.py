"""From a file, which may be packed, to its text."""

import gzip
import io
import math
import re
import zipfile
import zlib
from pathlib import PurePosixPath

import charset_normalizer

from capmetrics_lightning.data.formats.typed_tables import parquet_text, spreadsheet_text
from capmetrics_lightning.data.limits import check_unpacked_size
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike, read_bytes
from capmetrics_lightning.support.warning_types import InputWarning, warn

# The library's own ranking lets valid UTF-8 lose to other readings, so these come first. It ranks the rest.
_PREFERRED = {"utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1}
_ENCODINGS = [*_PREFERRED, "utf_16_le", "utf_16_be"]
_MOST_CHAOS = 0.5
# What Western text never has: whole words of other signs, the byte pairs of UTF-8, or a sign such as ³ within a word.
_NOT_WESTERN = re.compile(
    rb"[\x80-\x9f\xa1-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80|[a-z\xe0-\xff][\xb3\xb9\xbe\xbf][a-z]"
)
_BLOCK_BYTES = 2**24


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """Return the text of a plain, zipped or gzipped file, a spreadsheet or Parquet, with ``\\n`` ending its lines."""
    content = read_bytes(path)
    try:
        if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            content = _unzip(content)
        elif content.startswith(b"\x1f\x8b"):
            content = _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(content)), len(content))
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError) as error:
        raise ValueError(f"The archive is damaged or encrypted ({error}). Download or pack it again.") from error
    if content.startswith(b"PAR1\x15"):
        return parquet_text(content)
    is_spreadsheet = content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    text = spreadsheet_text(content) if is_spreadsheet else _decode(content, encoding, path)
    if "\0" in text:
        raise ValueError("This is not a text file, or it mixes encodings. Save the captions as JSON or CSV in UTF-8.")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined end to end have a byte-order mark at each seam, and DOS tools end a file with Ctrl-Z.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")


def _unzip(content: bytes) -> bytes:
    """Return the only member, or the archive itself if it is an office document."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_unpacked_size(sum(member.file_size for member in archive.infolist()), len(content))
        if {"[Content_Types].xml", "content.xml"}.intersection(archive.namelist()):
            return content
        members = [
            member
            for member in archive.infolist()
            if not member.filename.endswith("/") and not PurePosixPath(member.filename).name.startswith(".")
        ]
        if len(members) != 1:
            names = some([member.filename for member in members])
            raise ValueError(f"The archive must hold one file, not {len(members)} ({names}). Unpack the one you mean.")
        # zipfile puts no bound on what the other methods unpack in one step.
        if members[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("The archive uses an unusual compression method. Unpack it first.")
        with archive.open(members[0]) as stream:
            return _read_bounded(stream, len(content))  # type: ignore[arg-type]


def _read_bounded(stream: io.BufferedIOBase, packed: int) -> bytes:
    # Measuring first keeps a refusal from taking as much memory as the limit.
    while stream.read(_BLOCK_BYTES):
        check_unpacked_size(stream.tell(), packed)
    size = stream.tell()
    stream.seek(0)
    return stream.read(size)


def _decode(content: bytes, encoding: str | None, path: PathLike) -> str:
    readings = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    best = min(readings, key=lambda one: ("\0" in str(one), _PREFERRED.get(one.encoding, 2)), default=None)
    is_sure = best is not None and (best.encoding == "utf_8" or best.bom)
    # One encoding is given for all files of a command, and some may be UTF-8. UTF-16 and ISO 2022 can pass for ASCII.
    if is_sure and not (encoding and content.isascii() and re.search(rb"[\0\x1b]", content)):
        return str(best)
    if encoding is not None:
        try:
            return content.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"The file cannot be read as {encoding!r} ({error}). Check encoding=.") from None
    remedy = "its encoding with encoding=, such as gbk, cp949, cp932 or cp1251."
    if best is None or best.chaos > _MOST_CHAOS:
        raise ValueError(f"This is not a text file in UTF-8. If it is text, name {remedy}")
    text = str(best)
    garbled = _NOT_WESTERN.search(content) if best.encoding == "cp1252" else None
    odd = found.start() if (found := garbled or re.search(r"[^\0-\x7f]", text)) else 0
    sample, line = text[max(odd - 20, 0) : odd + 20], text.count("\n", 0, odd) + 1
    if garbled:
        raise ValueError(
            f"This is not a text file in UTF-8, and Windows-1252 gives {sample!r} in line {line}. If it mixes "
            f"encodings, save all of it as UTF-8. Otherwise name {remedy}"
        )
    warn(
        InputWarning,
        f"{path} is not UTF-8 and was read as {best.encoding.replace('cp', 'Windows-')}, which gives {sample!r} in "
        f"line {line}. If that is wrong, name {remedy}",
    )
    return text
