"""What a judge answers, and the ways in which it fails to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Messages = list[dict[str, Any]]
Token = tuple[str, dict[str, float]]

_MOST_CHARACTERS = 200_000
# What servers call a reply that the model itself has ended. Not all of them tell.
_ENDED = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed")


class JudgeError(Exception):
    """There is no verdict on this sample, and asking again would not help. The message holds no key."""


class Unreadable(JudgeError):
    """The reply is not what was asked for. Another try may give a better one."""


class Unavailable(JudgeError):
    """The fault is not the sample's.

    Attributes:
        may_pass: Whether another try may succeed.
        pause: The seconds for which a rate limit asks all requests to hold off; None if it is no rate limit.
    """

    def __init__(self, reason: str, *, may_pass: bool = True, pause: float | None = None) -> None:
        super().__init__(reason)
        self.may_pass = may_pass
        self.pause = pause


class FieldRefused(JudgeError):
    """The server rejects a field, which the next try does without."""

    def __init__(self, reason: str, field: str) -> None:
        super().__init__(reason)
        self.field = field


@dataclass(frozen=True)
class Reply:
    """One completion that was not cut, filtered or marked as a refusal.

    Attributes:
        tokens: If the judge gave log-probabilities, each token with those of the numbers that might stand in its place.
    """

    text: str
    tokens: tuple[Token, ...] = ()


def read_completion(completion: Any) -> Reply:
    """Return the reply in a string, or in a chat completion in OpenAI's layout."""
    if isinstance(completion, str):
        text, choice = completion, {}
    else:
        try:
            choice = completion["choices"][0]
            text = choice["message"].get("content")
        except (AttributeError, LookupError, TypeError):
            raise Unreadable(f"the reply is neither text nor a chat completion: {completion!r:.80}") from None
        _require_complete(choice)
    text = "" if text is None else text
    if not isinstance(text, str) or len(text) > _MOST_CHARACTERS:
        raise Unreadable(f"the reply is not a text of at most {_MOST_CHARACTERS:,} characters")
    return Reply(text, _tokens(choice))


def count_tokens(completion: Any) -> tuple[int, int]:
    """Return the tokens of the prompt and of the reply, or zeros where the judge does not tell."""
    usage = completion.get("usage") if isinstance(completion, Mapping) else None
    counts = [usage.get(f"{part}_tokens") if isinstance(usage, Mapping) else 0 for part in ("prompt", "completion")]
    asked, written = (count if isinstance(count, int) else 0 for count in counts)
    return asked, written


def _require_complete(choice: Mapping[str, Any]) -> None:
    if refusal := choice["message"].get("refusal"):
        raise Unreadable(f"the judge refused: {refusal!r:.120}")
    ending = str(choice.get("finish_reason") or "").lower()
    if ending == "length":
        raise Unreadable("the reply was cut at max_tokens")
    if ending not in _ENDED:
        raise Unreadable(f"the reply was broken off, with the finish_reason {ending!r:.40}")


def _tokens(choice: Mapping[str, Any]) -> tuple[Token, ...]:
    try:
        return tuple((str(token["token"]), _numbers(token["top_logprobs"])) for token in choice["logprobs"]["content"])
    except (AttributeError, LookupError, OverflowError, TypeError):
        return ()


def _numbers(alternatives: list[dict[str, Any]]) -> dict[str, float]:
    return {
        other["token"]: other["logprob"]
        for other in alternatives
        if other["token"].strip().isdecimal() and math.isfinite(other["logprob"])
    }
