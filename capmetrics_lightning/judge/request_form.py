"""The fields of a request, and what a server's refusals have shown of those that it takes."""

import re
import threading
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from capmetrics_lightning.judge.reply import FieldRefused, JudgeError, Messages

TEMPERATURE, MAX_TOKENS = 0.0, 1024
# A reasoning model's limit includes its reasoning.
_MAX_REASONING_TOKENS = 16_384
_TOP_LOGPROBS = 5
# After so many refusals of a kind of request that was never answered, one is sent in so many seconds.
_MOST_REFUSALS, SECONDS_BETWEEN_REFUSALS = 5, 60.0
_FAULT_OF_THE_SAMPLE = re.compile(
    r"context|too long|(image|input|request).{0,20} too large|content.?(filter|policy|management)|flagged"
)


class RequestForm:
    """Shared by all threads. A default that the server refuses gives way; a value that the user chose does not."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self._fields = dict(fields)
        self._refused_fields: set[str] = set()
        self._answered: set[bool] = set()
        self._refusals: Counter[bool] = Counter()
        self._latest_refusal: dict[bool, tuple[float, str]] = {}
        self._lock = threading.Lock()

    def body(self, messages: Messages, logprobs: bool) -> dict[str, Any]:
        """Return what is to be sent."""
        body = {**self._fields, "messages": messages}
        if logprobs and "logprobs" not in self._refused_fields:
            body = {"logprobs": True, "top_logprobs": _TOP_LOGPROBS, **body}
        if "temperature" in self._refused_fields:
            del body["temperature"]
        if "max_tokens" in self._refused_fields:
            limit = body.pop("max_tokens")
            body.setdefault("max_completion_tokens", _MAX_REASONING_TOKENS if limit == MAX_TOKENS else limit)
        return body

    def check(self, messages: Messages) -> None:
        """Raise the server's refusal, if it is known to refuse all such requests."""
        kind = _has_pictures(messages)
        with self._lock:
            if kind in self._answered or self._refusals[kind] < _MOST_REFUSALS:
                return
            moment, reason = self._latest_refusal[kind]
            if time.monotonic() - moment < SECONDS_BETWEEN_REFUSALS:
                raise JudgeError(reason)
            self._latest_refusal[kind] = time.monotonic(), reason

    def note_answer(self, body: Mapping[str, Any]) -> None:
        self._answered.add(_has_pictures(body["messages"]))

    def refused_field(self, body: Mapping[str, Any], text: str, reason: str) -> FieldRefused | None:
        """Return the error that has the request sent again, if the server's text names a field that can give way."""
        text = text.lower()
        if "logprobs" in text and "logprobs" in body and "logprobs" not in self._fields:
            field = "logprobs"
        elif "max_tokens" in body and "max_completion_tokens" in text and _is_unsupported("max_tokens", text):
            field = "max_tokens"
        elif body.get("temperature") == TEMPERATURE and _is_unsupported("temperature", text):
            field = "temperature"
        else:
            return None
        self._refused_fields.add(field)
        return FieldRefused(reason, field)

    def note_refusal(self, body: Mapping[str, Any], reason: str) -> None:
        if not _FAULT_OF_THE_SAMPLE.search(reason.lower()):
            with self._lock:
                self._refusals[kind := _has_pictures(body["messages"])] += 1
                self._latest_refusal[kind] = time.monotonic(), reason


def _is_unsupported(field: str, text: str) -> bool:
    return bool(re.search(rf"(unsupported \w+|not support)\W+{field}|{field}\W+(is|does) not support", text))


def _has_pictures(messages: Messages) -> bool:
    return not all(isinstance(message["content"], str) for message in messages)
