"""pycocoevalcap's tokenizer class."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer


class PTBTokenizer:
    """``ptb_tokenize`` for COCO annotations.

    Args:
        verbose: Taken by some forks of pycocoevalcap; nothing is printed either way.

    Example:
        >>> PTBTokenizer().tokenize({7: [{"caption": "A man's dog."}]})
        {7: ["a man 's dog"]}
    """

    def __init__(self, verbose: bool = True) -> None:
        self.verbose = verbose

    def tokenize(self, captions_for_image: Mapping[Any, Sequence[Mapping[str, Any]]]) -> dict[Any, list[str]]:
        """Return the tokenized captions of each id. As in pycocoevalcap, an id without captions is left out."""
        captions = [_caption(name, entry) for name, entries in captions_for_image.items() for entry in entries]
        tokenized = iter(shared_tokenizer("ptb")(captions))
        return {name: list(islice(tokenized, len(entries))) for name, entries in captions_for_image.items() if entries}


def _caption(name: Any, entry: Any) -> str:
    caption = entry.get("caption") if isinstance(entry, Mapping) else None
    if not isinstance(caption, str):
        raise TypeError(f"Id {name!r} must have a list of {{'caption': text}}, but it holds {entry!r:.80}.")
    return caption
