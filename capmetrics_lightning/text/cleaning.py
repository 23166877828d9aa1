"""Finding the caption in what a language model writes, and warning when nobody has done so."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import compress
from typing import Any

from capmetrics_lightning.data.events import Event, is_event
from capmetrics_lightning.support.function_names import code_digest, identify
from capmetrics_lightning.support.ids import sample_name

Clean = bool | Callable[[str], str] | None

# Every repetition is bounded or cannot overlap, so that a runaway generation takes linear time.
_ENDS = (
    r"<\|(?:im_end|endoftext|end_of_text|eot_id|eom_id|eot|end|return|eos)\|>|<｜end▁of▁sentence｜>|\[SEP\]|\bendseq\b"
    r"|(?i:</s>|<(?:eos|end|end_of_turn|end_of_utterance)>|\[(?:eos|end)\])|<turn\|>"
)
_END = re.compile(_ENDS)
# <unk> is not here: it stands for a word, and a caption must not gain by its removal.
_SPECIAL = re.compile(
    _ENDS + r"|<\|[^\s<>|]{1,40}\|>|<｜[^<>｜]{1,40}｜>|\[(?:CLS|PAD|MASK|BOS|SOS|START|IMG|/?INST)\]|\bstartseq\b"
    r"|(?i:<(?:s|pad|bos|sos|start|mask|/?image|/?img|video|audio|global-img|fake_token_around_image|img_context"
    r"|image_soft_token|(?:start|end)_of_(?:turn|image)|extra_id_\d{1,3}|row_\d{1,2}_col_\d{1,2})>)"
)


def _headers(roles: str) -> str:
    return (
        rf"(?:<\|im_start\|>|<start_of_turn>|<\|turn>|<\|start\|>) ?(?:{roles})\b(?:<\|im_sep\|>)?"
        rf"|<\|(?:start_header_id|header_start)\|>(?:{roles})<\|(?:end_header_id|header_end)\|>"
        rf"|(?i:<[|｜](?:{roles})[|｜]>:?|### ?(?:{roles}):)"
    )


_REPLY = re.compile(_headers("assistant|model|response") + r"|\[/INST\]|\bASSISTANT:|<\|channel\|>final<\|message\|>")
_REQUEST = re.compile(_headers("user|human|system|instruction") + r"|\[INST\]|\bUSER:")
# Decoding without special tokens leaves roles as plain words. A caption may name an assistant or a model too, so
# they count only at the start of a text, or in one that starts as a conversation does.
_PLAIN_REQUEST = re.compile(r"(?i:(?:system|user) ?\n|(?:system|user|human|question):)")
_PLAIN_REPLY = re.compile(r"assistant ?\n|\nmodel\n|\b(?:Assistant|Answer):|(?m:^assistant:)|assistant\Z")
_PLAIN_NEXT_REQUEST = re.compile(r"\n(?:user\n|User:|Human:)")
_OPENING = re.compile(
    r"(?:(?:assistant|model) ?\n|(?:assistant|answer|caption|response) ?:"
    r"|(?:(?:please |briefly ){0,2}(?:describe|summari[sz]e|caption (?=this|the))"
    r"|(?:please )?(?:write|provide|generate|give)\b[^.?!:\n]{0,40}\b(?:caption|description)"
    r"|what(?: is|'s) (?:happening|going on|shown)(?=[^.?!:\n]{0,60}\?))"
    r"[^.?!:\n]{0,60}?\b(?:video|image|clip|picture|photo)s?\b[^.?!:\n]{0,80}[.?!:\n])\s*",
    re.IGNORECASE,
)
_OPENING_STARTS = frozenset(("plea", "brie", "desc", "summ", "capt", "writ", "prov", "gene", "give", "what"))
_SIGNS = re.compile(r"<|\[|###|ASSISTANT:|USER:|\n(?:user\n|User:|Human:)|startseq|endseq")


def _may_be_marked(text: str) -> bool:
    """Spare ordinary captions the patterns above, each of which needs one of these. Every reward step asks."""
    has_sign = "<" in text or "[" in text or ":" in text or "\n" in text or "#" in text or "seq" in text
    return has_sign or text.lstrip()[:4].lower() in _OPENING_STARTS


class CaptionCleaner:
    """Picks the caption out of a language model's output. ``clean=True`` stands for one with the default options.

    It keeps the assistant's last turn up to its end token, drops the reasoning, keeps the last answer if there are
    answer tags, and removes special tokens, a role prefix and an opening request such as "Describe the video.".
    Reasoning that was cut off before its closing tag leaves an empty caption. ``<unk>`` stays, since it stands for a
    word. A text with none of these is returned as it is.

    Args:
        answer_tag: The name of the tag around the answer, or None.
        reasoning_tags: The names of the tags whose contents are dropped.
        prompt: The text of the prompt, or of several, if the model repeats it without a chat template.
        special_tokens: Further strings to remove, such as a tokenizer's ``all_special_tokens``.

    Example:
        >>> CaptionCleaner()("<think>It has four legs.</think><answer>A dog runs.</answer><|im_end|>")
        'A dog runs.'
        >>> CaptionCleaner(prompt="a video of")("a video of two cats")
        'two cats'
    """

    def __init__(
        self,
        answer_tag: str | None = "answer",
        *,
        reasoning_tags: str | Sequence[str] = ("think", "thinking", "reasoning"),
        prompt: str | Sequence[str] = (),
        special_tokens: str | Sequence[str] = (),
    ) -> None:
        self._answer = _tag_pattern("answer_tag", () if answer_tag is None else [answer_tag])
        self._reasoning = _tag_pattern("reasoning_tags", reasoning_tags)
        self._prompts = _texts("prompt", prompt)
        self._special_tokens = _texts("special_tokens", special_tokens)
        self._options = {
            "answer_tag": answer_tag,
            "reasoning_tags": _texts("reasoning_tags", reasoning_tags),
            "prompt": self._prompts,
            "special_tokens": self._special_tokens,
        }

    def __repr__(self) -> str:
        changed = {name: value for name, value in self._options.items() if value != _USUAL._options[name]}
        return f"CaptionCleaner({', '.join(f'{name}={value!r}' for name, value in changed.items())})"

    def __call__(self, text: str) -> str:
        is_marked = _may_be_marked(text) and (
            _SIGNS.search(text) or _OPENING.match(text.lstrip()) or _PLAIN_REQUEST.match(text.lstrip())
        )
        if not (is_marked or self._prompts or self._special_tokens):
            return text
        caption = _SPECIAL.sub(" ", self._answer_in(self._without_reasoning(_reply(text))))
        for token in self._special_tokens:
            caption = caption.replace(token, " ")
        caption = caption.strip()
        for prompt in self._prompts:
            caption = caption.removeprefix(prompt.strip()).lstrip()
        start = 0
        while opening := _OPENING.match(caption, start):
            start = opening.end()
        return text if caption[start:] == text.strip() else re.sub(" {2,}", " ", caption[start:])

    def _without_reasoning(self, text: str) -> str:
        kept, *rest = self._reasoning.split(text)
        parts, inside = [kept], False
        for slash, following in zip(rest[::2], rest[1::2], strict=True):
            if slash and not inside:
                # Some templates put the opening tag into the prompt.
                parts = []
            inside = not slash
            if slash:
                parts.append(following)
        return " ".join(parts)

    def _answer_in(self, text: str) -> str:
        parts = self._answer.split(text)
        answers = [following for slash, following in zip(parts[1::2], parts[2::2], strict=True) if not slash]
        return answers[-1] if answers else parts[0]


def _texts(option: str, given: str | Sequence[str]) -> list[str]:
    texts = [given] if isinstance(given, str) else list(given)
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise ValueError(f"{option} takes text that is not blank, not {given!r:.80}.")
    # The longer of two prompts that start alike must be tried first.
    return sorted(set(texts), key=lambda text: (-len(text), text))


def _tag_pattern(option: str, names: str | Sequence[str]) -> re.Pattern[str]:
    choices = "|".join(re.escape(name.strip("</>")) for name in _texts(option, names))
    return re.compile(f"<(/?)(?:{choices or '(?!)'})>", re.IGNORECASE)


def _has_words(text: str) -> bool:
    return bool(_SPECIAL.sub("", text).strip())


def opens_conversation(text: str) -> bool:
    """Tell whether a text starts with a turn of the system or the user, as an echoed chat prompt does."""
    return bool(_PLAIN_REQUEST.match(_SPECIAL.sub("", text).lstrip()))


def _reply(text: str) -> str:
    """Return the assistant's turn, without what a model that missed its end token went on to write."""
    first_turn = _first_turn(text)
    is_conversation = opens_conversation(text)
    if not is_conversation and len(first_turn) < len(text) and _ends_a_reply(text, first_turn):
        return first_turn
    turns = _REPLY.split(text)
    if len(turns) == 1 and is_conversation:
        turns = _PLAIN_REPLY.split(text)
        if len(turns) == 1:
            return text
    return _PLAIN_NEXT_REQUEST.split(_REQUEST.split(_first_turn(turns[-1]))[0])[0]


def _first_turn(text: str) -> str:
    """Cut at the first end token after some words. Left padding and BART's start are end tokens too."""
    start = 0
    for end in _END.finditer(text):
        if _has_words(text[start : end.start()]):
            return text[: end.start()]
        start = end.end()
    return text


def _ends_a_reply(text: str, first_turn: str) -> bool:
    return not (_REQUEST.search(first_turn) or _REPLY.search(first_turn) or text.startswith("<|channel|>"))


_USUAL = CaptionCleaner()


class Cleaning:
    """A ``clean=`` option.

    Attributes:
        signature: What a report's signature gains; empty if nothing is cleaned.
    """

    def __init__(self, clean: Clean) -> None:
        if not (clean is None or isinstance(clean, bool) or callable(clean)) or isinstance(clean, type):
            raise TypeError(
                f"clean must be True, False, a CaptionCleaner(...) or a function of a string, not {clean!r:.80}."
            )
        self._function = _USUAL if clean is True else clean or None
        self.signature: dict[str, str] = {}
        if self._function is not None:
            is_ours = type(self._function) is CaptionCleaner
            name = repr(self._function) if is_ours else f"{identify(self._function)[0]}:{code_digest(self._function)}"
            self.signature["clean"] = name

    def __call__(self, predictions: Any) -> Any:
        """Clean a caption, an ``Event``, or lists of them. Anything else is left for the input checks to refuse."""
        if self._function is None:
            return predictions
        if isinstance(predictions, str):
            cleaned = self._function(predictions)
            if not isinstance(cleaned, str):
                raise TypeError(f"clean= must return a string, but gave {cleaned!r:.80} for {predictions!r:.80}.")
            return cleaned
        if is_event(predictions):
            return Event(predictions[0], predictions[1], self(predictions[2]))
        items = predictions.tolist() if hasattr(predictions, "tolist") else predictions
        return [self(item) for item in items] if isinstance(items, list | tuple) else predictions


_covering: ContextVar["MarkupWatch | None"] = ContextVar("covering", default=None)


class MarkupWatch:
    """Warns once if captions hold what ``CaptionCleaner`` removes, and their references do not."""

    def __init__(self) -> None:
        self._has_warned = False
        self._last_plain: list[str] = []

    def check(
        self, captions: Sequence[str], references: Sequence[Sequence[str]] = (), ids: Sequence[str] | None = None
    ) -> None:
        """Look at a batch. ``references`` and ``ids`` have one entry a caption, if they are given."""
        watch = _covering.get() or self
        # Several metrics get the same batch in turn.
        if watch._has_warned or captions == watch._last_plain:
            return
        suspects = list(compress(enumerate(captions), map(_may_be_marked, captions)))
        if not suspects and watch is not self:
            watch._last_plain = list(captions)
        for position, caption in suspects:
            cleaned = _USUAL(caption)
            if cleaned is caption or (references and any(_USUAL(text) is not text for text in references[position])):
                continue
            watch._has_warned = True
            warnings.warn(
                "Captions hold special tokens, a role prefix, an echoed prompt, or reasoning or answer tags, which are "
                f"scored as words. In {sample_name(position, ids)}, {_shortened(caption)} would be "
                f"{_shortened(cleaned)} without them. Pass clean=True (--clean on the command line), or apply "
                "CaptionCleaner() to the captions that you give to a metric or a reward.",
                stacklevel=2,
            )
            return

    @contextmanager
    def covering(self) -> Iterator[None]:
        """Stand in for all other watches within the block, so that several metrics give one warning."""
        token = _covering.set(_covering.get() or self)
        try:
            yield
        finally:
            _covering.reset(token)


def _shortened(text: str) -> str:
    return repr(text if len(text) <= 160 else f"{text[:75]} ... {text[-75:]}")
