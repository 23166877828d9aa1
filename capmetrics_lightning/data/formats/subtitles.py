"""SubRip and WebVTT files, whose cues are the timed events of one video."""

import html
import re
from collections.abc import Iterator

from capmetrics_lightning.data.formats.records import Entry
from capmetrics_lightning.data.timed_text.times import CLOCK, value_of

# A file says nothing of its video, and the names of two files for one video differ.
ONLY_VIDEO = "video"

SUBTITLES_START = re.compile(r"\s*(?:WEBVTT|(?:\d+ *\n)?[\d:]+[.,]\d+ *-->)")
_TIMES = re.compile(rf"\s*({CLOCK}) *--> *({CLOCK})(?:\s.*)?")
_MARKUP = re.compile(r"</?\w[^<>]*>|\{\\[^{}]*\}")


def subtitle_entries(text: str) -> Iterator[Entry]:
    """pysubs2 would drop a cue's last line if that is a number, and take WebVTT's comments for words."""
    lines, is_web = text.split("\n"), text.lstrip().startswith("WEBVTT")
    starts = [at for at, line in enumerate(lines) if "-->" in line]
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=False):
        if not (times := _TIMES.fullmatch(lines[start])):
            raise ValueError(f"Line {start + 1}, {lines[start]!r:.80}, must be as 00:01:05,000 --> 00:01:09,500.")
        own = lines[start + 1 : stop]
        if is_web and "" in own:
            own = own[: own.index("")]
        elif stop < len(lines) and own and own[-1].strip().isdecimal():
            # The number of the next cue.
            own.pop()
        caption = " ".join(html.unescape(_MARKUP.sub("", " ".join(own))).split())
        yield Entry(ONLY_VIDEO, f"line {start + 1}", caption, (value_of(times[1]), value_of(times[2])), position=start)
