"""Looks over the units in H.264 and HEVC packets, which costs far less than decoding them."""

from typing import Any

from capmetrics_lightning.video.errors import Unreadable

_PARAMETER_SETS = {"h264": (7,), "hevc": (33,)}
_SLICES = {"h264": range(1, 6), "hevc": range(32)}
_FRESH_STARTS = {"h264": (5,), "hevc": (19, 20)}
# Three zero bytes in a row cannot occur inside a unit. Unfinished downloads leave long runs of them.
_HOLE = bytes(16)


class BitstreamCheck:
    """Follows the packets of an H.264 or HEVC stream in MP4 or Matroska.

    Attributes:
        is_intact: Whether the units of every packet so far fill it exactly, without holes.
        is_uniform: Whether the size and format never changed, and every keyframe started afresh.
    """

    def __init__(self, codec: str, header: bytes) -> None:
        self._codec = codec
        self._header = header
        at = 4 if codec == "h264" else 21
        self._length_width = (header[at] & 3) + 1 if len(header) > at else 4
        self.is_intact = True
        self.is_uniform = True

    def add(self, packet: Any) -> None:
        """Look at the next packet, and refuse one with a hole in its picture, which decoders paint over."""
        data, offset, starts_afresh = bytes(packet), 0, False
        has_zeros = _HOLE in data
        while offset + self._length_width < len(data):
            start = offset + self._length_width
            offset = start + int.from_bytes(data[offset:start], "big")
            kind = data[start] & 31 if self._codec == "h264" else data[start] >> 1 & 63
            starts_afresh |= kind in _FRESH_STARTS[self._codec]
            if kind in _PARAMETER_SETS[self._codec] and data[start:offset] not in self._header:
                self.is_uniform = False
            if has_zeros and kind in _SLICES[self._codec] and _HOLE in data[start:offset].rstrip(b"\0"):
                raise Unreadable("it is damaged: part of a frame's data is zeroed")
            if offset == start:
                self.is_intact = False
                return
        if offset != len(data) or has_zeros:
            self.is_intact = False
        if packet.is_keyframe and (not starts_afresh or packet.has_sidedata("new_extradata")):
            self.is_uniform = False
