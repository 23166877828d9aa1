"""From a file, which may be packed and in any usual encoding, to its text."""

import codecs
import gzip
import io
import re
import warnings
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from capmetrics_lightning.data import limits
from capmetrics_lightning.support.atomic import PathLike
from capmetrics_lightning.support.ids import some

# UTF-32 comes first, because its little-endian mark begins like that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# A UTF-8 sequence, or a run of high bytes as Chinese and Cyrillic encodings make them.
_NOT_WESTERN = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\x80-\xff]{4}")
_BLOCK_BYTES = 2**24


def read_text(path: PathLike) -> str:
    """Return the text of a plain, zipped or gzipped file, with ``\\n`` ending its lines."""
    content = Path(path).expanduser().read_bytes()
    try:
        if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            content = _unzip(content)
        elif content.startswith(b"\x1f\x8b"):
            content = _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(content)))
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError) as error:
        raise ValueError(f"The archive is damaged or encrypted ({error}). Download or pack it again.") from error
    text = _decode(content, path).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined end to end have a byte-order mark at each seam, and DOS tools end a file with Ctrl-Z.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")


def _unzip(content: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if {"[Content_Types].xml", "content.xml"}.intersection(archive.namelist()):
            raise ValueError("This is a spreadsheet or another office document. Save it as CSV (UTF-8).")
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
        _check_size(members[0].file_size)
        with archive.open(members[0]) as stream:
            return _read_bounded(stream)  # type: ignore[arg-type]


def _read_bounded(stream: io.BufferedIOBase) -> bytes:
    # Measuring first keeps a refusal from taking as much memory as the limit.
    while stream.read(_BLOCK_BYTES):
        _check_size(stream.tell())
    size = stream.tell()
    stream.seek(0)
    return stream.read(size)


def _check_size(size: int) -> None:
    if size > limits.MAX_UNPACKED_BYTES:
        raise ValueError(
            f"The archive unpacks to more than the limit of {limits.MAX_UNPACKED_BYTES:,} bytes. "
            "If it is what you mean, unpack it first."
        )


def _decode(content: bytes, path: PathLike) -> str:
    marked = next((encoding for mark, encoding in _MARKS if content.startswith(mark)), None)
    encoding = marked or _unmarked_encoding(content[:64])
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        text = content.decode("cp1252", "replace")
        if b"\0" not in content or marked:
            if marked or "\ufffd" in text or _NOT_WESTERN.search(content):
                raise ValueError(
                    f"Line {line} is not {encoding.upper()} text, and the encoding cannot be told. "
                    "Save the file as UTF-8."
                ) from None
            warnings.warn(
                f"{path} is not UTF-8 and was read as Windows-1252, which gives "
                f"{text[max(error.start - 15, 0) : error.start + 15]!r} in line {line}. If that is wrong, save the "
                "file as UTF-8.",
                stacklevel=2,
            )
    if "\0" in text:
        raise ValueError("This is not a text file, or it mixes encodings. Save the captions as JSON or CSV in UTF-8.")
    return text


def _unmarked_encoding(start: bytes) -> str:
    if start[1:4:2] == b"\0\0":
        return "utf-16-le"
    return "utf-16-be" if start[0:4:2] == b"\0\0" else "utf-8"
