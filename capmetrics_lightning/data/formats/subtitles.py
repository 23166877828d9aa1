"""SubRip and WebVTT files, whose cues are the timed events of one video."""

import html
import re
from collections.abc import Iterator

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.records import Entry

# A file says nothing of its video, and the names of two files for one video differ.
ONLY_VIDEO = "video"

SUBTITLES_START = re.compile(r"\s*(?:WEBVTT|(?:\d+ *\n)?[\d:]+[.,]\d+ *-->)")
_MARKUP = re.compile(r"</?\w[^<>]*>|\{\\[^{}]*\}")


def subtitle_entries(text: str, wanted: Wanted, source: str) -> Iterator[Entry]:
    import pysubs2

    is_web = text.lstrip().startswith("WEBVTT")
    # pysubs2 would take comments, and the names of cues, for words of the cue before.
    blocks = [block for block in re.split(r"\n[ \t]*\n", text) if "-->" in block or (block.strip() and not is_web)]
    cues = [block[block.rfind("\n", 0, block.index("-->")) + 1 :] if is_web else block for block in blocks]
    events = pysubs2.SSAFile.from_string("\n\n".join(cues), "vtt" if is_web else "srt", keep_html_tags=True).events
    if len(events) != text.count("-->"):
        raise ValueError(
            f"The subtitles have {text.count('-->')} arrows and {len(events)} readable cues. Write the times of each "
            "as 00:01:05,000 --> 00:01:09,500, or in WebVTT as 01:05.000 --> 01:09.500."
        )
    for number, event in enumerate(events, 1):
        caption = " ".join(html.unescape(_MARKUP.sub("", event.text.replace("\\N", " "))).split())
        span = event.start / 1000, event.end / 1000
        yield Entry(ONLY_VIDEO, f"cue {number}", caption, span, position=number)
