"""From a file, which may be packed, to its text."""

import gzip
import io
import json
import zipfile
import zlib
from pathlib import PurePosixPath

from capmetrics_lightning.data.formats.unpacking import is_parquet, typed_table_text
from capmetrics_lightning.data.limits import check_unpacked_size
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike, read_bytes

_BLOCK_BYTES = 2**24
_REMEDY = "Save it as UTF-8. Or, if all your files share an encoding such as cp1252 or gbk, name it with encoding=."
_NO_TEXT = "This is not a text file, or it mixes encodings. Save the captions as JSON or CSV, in UTF-8."
_AS_JSON = "If you trust it, load it in Python, and pass its captions as a dict or save them with json.dump."
_OTHER_FORMATS = {
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04\x95", b"\x80\x05\x95", b"(dp0\n", b"(lp0\n"), "a pickle"),
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "an HDF5 file",
}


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
    for start, kind in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise ValueError(f"This is {kind}, which is not read. {_AS_JSON}")
    if is_parquet(content):
        return typed_table_text(content)
    is_spreadsheet = content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    text = typed_table_text(content) if is_spreadsheet else _decode(content, encoding)
    if "\0" in text:
        raise ValueError(_NO_TEXT)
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
        for ending, kind in (("/data.pkl", "a pickle from torch.save"), (".npy", "an archive of NumPy arrays")):
            if any(member.filename.endswith(ending) for member in members):
                raise ValueError(f"This is {kind}, which is not read. {_AS_JSON}")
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


def _decode(content: bytes, encoding: str | None) -> str:
    encoding = encoding or json.detect_encoding(content)
    try:
        return content.decode(encoding)
    except (LookupError, UnicodeError) as error:
        # No encoding that could be named would turn such bytes into captions.
        if b"\0" in content and encoding.startswith("utf-8"):
            raise ValueError(_NO_TEXT) from None
        raise ValueError(f"The file cannot be read as {encoding!r} ({error}). {_REMEDY}") from None
