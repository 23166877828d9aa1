"""Finding the caption in what a language model writes, and the ``clean=`` option."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any, SupportsIndex

from capmetrics_lightning.data.events import Event, is_event
from capmetrics_lightning.data.limits import cut_long_captions
from capmetrics_lightning.data.references import ClipReferences, References
from capmetrics_lightning.data.timed_text.finding import find_events, may_have_times, without_times
from capmetrics_lightning.support.function_names import code_digest, identify
from capmetrics_lightning.support.memory_cache import MemoryCache, remembered
from capmetrics_lightning.support.pickling import as_data
from capmetrics_lightning.text.chat_templates import (
    SPECIAL_TOKEN,
    assistant_turn,
    has_end_token,
    without_label,
    without_openings,
    without_outer_tokens,
)
from capmetrics_lightning.text.formatting import caption_in_json, without_fences, without_json, without_markdown

Clean = bool | Callable[[str], str] | None

_REVISION = 2
_SIGNS = ("<", "[", "{", ":", "\n", "#", "*", "`", "_", "seq")
_REQUEST_START = re.compile(r"\0\s*(?i:plea|brie|desc|summ|capt|writ|prov|gene|give|what)")


def _may_be_marked(texts: Sequence[str]) -> bool:
    """Spare ordinary captions the patterns, each of which needs one of these. Every batch and reward step asks."""
    text = "\0" + "\0".join(texts)
    has_sign = any(map(text.__contains__, _SIGNS)) or _REQUEST_START.search(text) or may_have_times(text)
    return bool(has_sign) or not unicodedata.is_normalized("NFC", text)


class CaptionCleaner:
    """Picks the caption out of a language model's output. Metrics use one with the default options unless told not to.

    It keeps the assistant's last turn up to its end token, drops the reasoning, and keeps the last answer if there are
    answer tags. It removes special tokens, a code fence, a JSON object around the caption, the times of events,
    Markdown's marks, a role prefix and an opening request such as "Describe the video.", and composes accents (NFC).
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
        changed = {name: value for name, value in self._options.items() if value != _DEFAULT_CLEANER._options[name]}
        return f"CaptionCleaner({', '.join(f'{name}={value!r}' for name, value in changed.items())})"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return (
            as_data("CaptionCleaner", **self._options)
            if type(self) is CaptionCleaner
            else super().__reduce_ex__(protocol)
        )

    def __call__(self, text: str) -> str:
        if not (self._prompts or self._special_tokens or _may_be_marked([text])):
            return text
        caption = without_fences(without_times(caption_in_json(self.reply(text))))
        return _tidied(without_openings(without_markdown(caption)), text)

    def reply(self, text: str) -> str:
        """Return what the model answers, without reasoning and special tokens, but with its layout and its times."""
        reply = assistant_turn(self._with_reasoning_emptied(text))
        caption = SPECIAL_TOKEN.sub(" ", self._answer_in(self._without_reasoning(reply)))
        for token in self._special_tokens:
            caption = caption.replace(token, " ")
        return self._without_prompt(caption.strip())

    def unwrap(self, text: str) -> str:
        """Remove only what wraps the whole caption, as rewards do, so that no other text goes unscored.

        That is start and end tokens, one opening block of reasoning, answer tags, a fence or a JSON object around all
        the rest, a role prefix, the times of events, and Markdown's marks. Whatever else ``__call__`` would drop stays,
        and counts as words.

        Example:
            >>> CaptionCleaner().unwrap("<think>Hm.</think><answer>A dog.</s> Buy pills.</answer></s>")
            'A dog.</s> Buy pills.'
        """
        if not (self._prompts or self._special_tokens or _may_be_marked([text])):
            return text
        caption = without_times(without_json(without_fences(self.whole_reply(text))), keeps_all_words=True)
        return _tidied(without_label(without_markdown(caption)), text)

    def whole_reply(self, text: str) -> str:
        """Like ``reply``, but remove only what wraps the whole answer."""
        for token in self._special_tokens:
            text = text.replace(token, " ")
        return self._whole_answer(self._after_reasoning(self._without_prompt(without_outer_tokens(text))).strip())

    def _without_prompt(self, text: str) -> str:
        for prompt in self._prompts:
            text = text.removeprefix(prompt.strip()).lstrip()
        return text

    def _after_reasoning(self, text: str) -> str:
        match self._reasoning.split(text, 2):
            case ["", "", _, "/", rest]:
                return rest
            # Some templates put the opening tag into the prompt. An answer or an end before the closing one is not
            # reasoning.
            case [before, "/", rest] if not (self._answer.search(before) or has_end_token(before)):
                return rest
        return text

    def _whole_answer(self, text: str) -> str:
        match self._answer.split(text):
            # A prompt may hold the opening tag, and a stop string may take the closing one.
            case ["", "", answer, "/", ""] | ["", "", answer] | [answer, "/", ""]:
                return answer
        return text

    def _with_reasoning_emptied(self, text: str) -> str:
        """Reasoning may quote roles and end tokens, which must not be taken for those of the conversation."""
        tags = list(self._reasoning.finditer(text))
        blocks = [(one.end(), other.start()) for one, other in pairwise(tags) if not one[1] and other[1]]
        edges = [0, *chain(*blocks), len(text)]
        return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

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


def _tidied(caption: str, original: str) -> str:
    caption = unicodedata.normalize("NFC", caption)
    return original if caption == original.strip() else re.sub(" {2,}", " ", caption)


_DEFAULT_CLEANER = CaptionCleaner()


class CleanedCaption(str):
    """A caption that remembers the ``completion`` it was taken from, so that it is cleaned once and is counted."""

    completion: str
    # If the completion holds events, its reply with their times; otherwise the caption.
    timed: str


def as_cleaned(caption: str, completion: str, timed: str | None = None) -> CleanedCaption:
    cleaned = CleanedCaption(caption)
    cleaned.completion, cleaned.timed = completion, timed_text_of(caption) if timed is None else timed
    return cleaned


def timed_text_of(text: str) -> str:
    """Return a cleaned caption with the times that cleaning took from it."""
    return text.timed if isinstance(text, CleanedCaption) else text


def rewarded_timed_text(text: str) -> str:
    """Return the part of a reward's caption in which validation would look for events too."""
    return _DEFAULT_CLEANER.reply(timed_text_of(text))


def completion_of(text: str) -> str:
    """Return a caption as the model wrote it."""
    return text.completion if isinstance(text, CleanedCaption) else text


class Cleaning:
    """A ``clean=`` option. The default leaves what is cleaned already; any other choice starts from the completion.

    Attributes:
        is_default: Whether the option is True.
        signature: What a signature gains; empty if nothing is cleaned.
    """

    def __init__(self, clean: Clean, *, for_reward: bool = False) -> None:
        if not (clean is None or isinstance(clean, bool) or callable(clean)) or isinstance(clean, type):
            raise TypeError(
                f"clean must be True, False, a CaptionCleaner(...) or a function of a string, not {clean!r:.80}."
            )
        self.choice, self.is_default, self._is_for_reward = clean, clean is True, for_reward
        function = _DEFAULT_CLEANER if clean is True else clean or None
        self.signature: dict[str, str] = {}
        if type(function) is CaptionCleaner:
            self.signature["clean"] = f"{function!r} revision {_REVISION}"
        elif function is not None:
            self.signature["clean"] = f"{identify(function)[0]}:{code_digest(function)}"
        self._function = function.unwrap if for_reward and type(function) is CaptionCleaner else function

    def __reduce__(self) -> tuple[Any, ...]:
        return as_data("Cleaning", self.choice, for_reward=self._is_for_reward)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Cleaning":
        return self

    def __call__(self, predictions: Any) -> Any:
        """Clean a caption, an ``Event``, or lists of them. Anything else is left for the input checks to refuse."""
        if isinstance(predictions, str):
            return self._caption(predictions)
        if is_event(predictions):
            caption = self(predictions[2])
            return predictions if caption is predictions[2] else Event(predictions[0], predictions[1], caption)
        items = predictions.tolist() if hasattr(predictions, "tolist") else predictions
        if not isinstance(items, Sequence) or isinstance(items, bytes):
            return predictions
        if set(map(type, items)) != {str}:
            return list(map(self, items))
        if self._function is None or (self.is_default and not _may_be_marked(items)):
            return list(items)
        return list(_cleaned_batch(self, tuple(items)))

    def within_limit(self, predictions: Sequence[Any]) -> tuple[list[Any], list[int]]:
        """Do ``cut_long_captions``, but clean first if a text is too long, since most of it may be reasoning."""
        kept, cut = cut_long_captions(predictions)
        return cut_long_captions(self(predictions)) if cut else (kept, cut)

    def beside(self, caption: CleanedCaption, references: Sequence[str]) -> str:
        """Return a cleaned caption, with its roles and requests back if its clip's references are written so too."""
        changed = (
            sum(_DEFAULT_CLEANER(text) is not text for text in references) if self._function is _DEFAULT_CLEANER else 0
        )
        return _DEFAULT_CLEANER.unwrap(caption.completion) if 2 * changed > len(references) else str(caption)

    def reference(self, text: str) -> str:
        """Return a reference without start and end markers and whatever else wraps it."""
        return text if self._function is None else _DEFAULT_CLEANER.unwrap(text)

    def references(self, clips: Sequence[ClipReferences]) -> list[ClipReferences]:
        """Clean each clip's references and drop the blank ones, unless all are. An unchanged clip stays itself."""
        if self._function is None:
            return list(clips)
        changed = _changed_clips.get_for(clips, [clip.digest for clip in clips], lambda new: map(_changed_clip, new))
        return [cleaned or clip for cleaned, clip in zip(changed, clips, strict=True)]

    def references_by_id(self, references: References) -> dict[str, ClipReferences]:
        return dict(zip(references, self.references([references[name] for name in references]), strict=True))

    def _caption(self, text: str) -> str:
        if self.is_default and isinstance(text, CleanedCaption):
            return text
        text = completion_of(text)
        cleaned = text if self._function is None else self._function(text)
        if not isinstance(cleaned, str):
            raise TypeError(f"clean= must return a string, but gave {cleaned!r:.80} for {text!r:.80}.")
        if cleaned == text:
            return text
        cleaner = _DEFAULT_CLEANER if self.is_default else self.choice
        if type(cleaner) is not CaptionCleaner or not may_have_times(text):
            return as_cleaned(cleaned, text)
        reply = (cleaner.whole_reply if self._is_for_reward else cleaner.reply)(text)
        return as_cleaned(cleaned, text, reply if find_events(reply).stretches else cleaned)


DEFAULT_CLEANING = Cleaning(True)
REWARD_CLEANING = Cleaning(True, for_reward=True)
_changed_clips: MemoryCache[int, ClipReferences] = MemoryCache(2**28, lambda _, clip: 200 + 2 * sum(map(len, clip)))


@remembered(2)
def _cleaned_batch(cleaning: Cleaning, texts: tuple[str, ...]) -> list[str]:
    """Several metrics get the same batch in turn."""
    return list(map(cleaning, texts))


def _changed_clip(clip: ClipReferences) -> ClipReferences:
    """Return the cleaned references, or an empty tuple if cleaning changes nothing."""
    texts = list(map(_DEFAULT_CLEANER.unwrap, clip)) if _may_be_marked(clip) else clip
    kept = ClipReferences(filter(str.strip, texts)) or ClipReferences([""])
    return ClipReferences() if kept == clip else kept
