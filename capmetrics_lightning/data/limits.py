"""The largest inputs that are accepted. Each is far above any published data set, and beyond it work would stall."""

from collections.abc import Sequence

MAX_CAPTION_CHARACTERS = 20_000
MAX_REFERENCES_PER_CLIP = 10_000
MAX_JSON_DEPTH = 100
MAX_UNPACKED_BYTES = 2**30


def check_caption_length(caption: str, owner: str) -> None:
    """Refuse a text that is too long to be a caption. ``owner`` starts the message."""
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise ValueError(
            f"{owner} has {len(caption):,} characters, and the limit is {MAX_CAPTION_CHARACTERS:,}. "
            "Check that it is one caption, or shorten it."
        )


def check_reference_count(references: Sequence[object], owner: str) -> None:
    """Refuse more references than one clip can sensibly have."""
    if len(references) > MAX_REFERENCES_PER_CLIP:
        raise ValueError(
            f"There are {len(references):,} references for {owner}, and the limit is {MAX_REFERENCES_PER_CLIP:,}. "
            "Check that the ids tell the clips apart."
        )
