"""Tells from a container's own size fields that its file was cut short. Decoders just stop early on such a file."""

import math
import struct
from typing import BinaryIO

_EBML_HEADER = b"\x1a\x45\xdf\xa3"
_EBML_SEGMENT = b"\x18\x53\x80\x67"
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_DATA = bytes.fromhex("3626b2758e66cf11a6d900aa0062ce6c")


def declared_size(file: BinaryIO) -> int:
    """Return the least size in bytes that the file's headers promise, or 0 where its format makes no promise."""
    head = _read(file, 0, 16)
    if head.startswith(b"RIFF"):
        return _riff_size(file)
    if head.startswith(_EBML_HEADER):
        return _matroska_size(file)
    if head == _ASF_HEADER:
        return _asf_size(file)
    if head.startswith(b"FLV"):
        return _flv_size(file)
    if head[4:8] in (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"skip"):
        return _mp4_size(file)
    return 0


def _read(file: BinaryIO, offset: int, length: int) -> bytes:
    if offset >= file.seek(0, 2):
        return b""
    file.seek(offset)
    return file.read(length)


def _mp4_size(file: BinaryIO) -> int:
    offset = promised = 0
    while len(box := _read(file, offset, 16)) >= 8:
        size = int.from_bytes(box[:4], "big")
        if size == 1:
            size = int.from_bytes(box[8:], "big")
        if size < 8:
            break
        offset += size
        # Some cameras append data that is not a box, so other sizes prove nothing.
        if box[4:8] in (b"moov", b"moof", b"mdat"):
            promised = offset
    return promised


def _riff_size(file: BinaryIO) -> int:
    offset = promised = 0
    while (chunk := _read(file, offset, 8)).startswith(b"RIFF"):
        size = int.from_bytes(chunk[4:], "little")
        if size in (0, 0xFFFFFFFF):  # written to a pipe
            break
        promised = offset + 8 + size
        offset = promised + size % 2
    return promised


def _matroska_size(file: BinaryIO) -> int:
    offset = 0
    for element in (_EBML_HEADER, _EBML_SEGMENT):
        head = _read(file, offset, 12)
        if len(head) < 12 or not head.startswith(element) or head[4] == 0:
            return 0
        width = 9 - head[4].bit_length()
        unknown = (1 << 7 * width) - 1
        size = int.from_bytes(head[4 : 4 + width], "big") & unknown
        if size == unknown:  # recorded live
            return 0
        offset += 4 + width + size
    return offset


def _asf_size(file: BinaryIO) -> int:
    header_size = int.from_bytes(_read(file, 16, 8), "little")
    data = _read(file, header_size, 24)
    return header_size + (int.from_bytes(data[16:], "little") if data.startswith(_ASF_DATA) else 0)


def _flv_size(file: BinaryIO) -> int:
    _, found, value = _read(file, 0, 1024).partition(b"\x00\x08filesize\x00")
    size = struct.unpack(">d", value[:8])[0] if found and len(value) >= 8 else 0
    return int(size) if math.isfinite(size) else 0
