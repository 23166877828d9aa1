"""A folder with a text file, or subtitles, for each clip."""

from collections.abc import Iterator

from capmetrics_lightning.data.formats.fields import Wanted
from capmetrics_lightning.data.formats.file_text import read_text
from capmetrics_lightning.data.formats.joined import references_in_lines
from capmetrics_lightning.data.formats.records import Entry
from capmetrics_lightning.data.formats.subtitles import SUBTITLES_START, subtitle_entries
from capmetrics_lightning.support.ids import some
from capmetrics_lightning.support.storage import PathLike, files_below, join

_ENDINGS = (".txt", ".srt", ".vtt")


def folder_entries(folder: PathLike, wanted: Wanted) -> Iterator[Entry]:
    """A clip's id is its file's path within the folder, without the ending."""
    paths = sorted(path for path in files_below(folder, "") if path.lower().endswith(_ENDINGS))
    # Editors and macOS leave hidden copies.
    paths = [path for path in paths if not any(part.startswith(".") for part in path.split("/"))]
    if not paths:
        raise ValueError(f"This folder has no file that ends in {some(_ENDINGS)}. Name the file that you mean.")
    if len(endings := {path[-4:].lower() for path in paths}) > 1:
        raise ValueError(f"This folder mixes files that end in {some(sorted(endings))}. Keep one kind in it.")
    texts = {}
    for path in paths:
        try:
            text = read_text(join(folder, path), wanted.encoding)
            if SUBTITLES_START.match(text):
                cues = list(subtitle_entries(text))
                yield from (cue._replace(clip=path[:-4], place=f"{cue.place} of {path}") for cue in cues)
                yield from () if cues else [Entry(path[:-4], path, is_empty_list=True)]
            elif endings == {".txt"} or text.strip():
                texts[path] = text.strip()
            else:
                yield Entry(path[:-4], path, is_empty_list=True)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    parts = references_in_lines(texts) if wanted.role == "references" else ([text] for text in texts.values())
    for path, captions in zip(texts, parts, strict=True):
        for caption in captions:
            yield Entry(path[:-4], path, caption or (None if wanted.role == "references" else ""), is_listed=True)
