"""The judge as users and metrics see it."""

import json
import os
import threading
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet, WeakValueDictionary

from capmetrics_lightning.judge.cache import ReplyCache, request_key
from capmetrics_lightning.judge.endpoint import Endpoint
from capmetrics_lightning.judge.function import JudgeFunction
from capmetrics_lightning.judge.reply import FieldRefused, JudgeError, Messages, Reply, Unreadable, read_completion
from capmetrics_lightning.judge.request_form import MAX_TOKENS, TEMPERATURE
from capmetrics_lightning.judge.traffic import Limits, Traffic, Usage
from capmetrics_lightning.judge.workers import Workers
from capmetrics_lightning.support.disk_cache import cache_directory
from capmetrics_lightning.support.function_names import code_digest, qualified_name
from capmetrics_lightning.support.options import positive_number, true_or_false, whole_number
from capmetrics_lightning.support.pickling import Restorable, State
from capmetrics_lightning.support.warning_types import CaptionWarning, ComparisonWarning, StorageWarning

Verdict = TypeVar("Verdict")

_SERVER_CONCURRENCY = 8
# An unreadable reply is paid for, and at temperature 0 it tends to come back.
_MOST_REPEATS = 2


class Judge(Restorable):
    """A language model that judges captions: an OpenAI-compatible server, or a function.

    Requests go to ``base_url`` and nowhere else. There is no default address, no redirect is followed, and neither
    ``OPENAI_*`` nor proxy variables have any effect. Copies of a metric share their judge, with its limits and counts.

    Args:
        model: The model's name on the server. Or a function from the prompt to the reply; if its first parameter is
            named ``messages``, it gets chat messages.
        base_url: The server's address, such as ``http://localhost:8000/v1``.
        api_key: The key, if the server needs one. A pickle leaves it behind, so spawned ranks need ``api_key_env``.
        api_key_env: The name of the environment variable that holds the key.
        name: Stands for the model in signatures and in the cache. Replies are then reused from any address, and those
            of a function are kept on disk. Change it when the model changes.
        temperature: None leaves it out of the request. So does 0 for a model that refuses it.
        max_tokens: The longest reply. None leaves it out of the request. A model that wants
            ``max_completion_tokens`` gets it under that name, with 16,384 for the default, since reasoning counts.
        request_options: More fields of the request, such as ``{"seed": 0}``. A key among them is an error.
        concurrency: The most requests at a time in each process; by default 8, and 1 for a function.
        timeout: The seconds that one try may take.
        retries: How often a request is repeated after a time-out or a server's error. An unreadable reply is asked
            for again at most twice.
        rate_limit_wait: The most seconds for which a rate limit that lets no request through is waited out.
        max_requests: The most requests that this judge ever sends, retries included. Ranks get equal shares of it.
        cache: Whether replies are kept and reused.
        cache_dir: Where; by default ``judge`` in the library's cache folder.
        proxy: The address of an HTTP proxy that is to be used.
        progress: The seconds between lines on stderr while a metric waits; None for no lines.

    Example:
        >>> from capmetrics_lightning import CLAIR
        >>> judge = Judge(lambda prompt: '{"reason": "Both show a dog.", "score": 80}')
        >>> CLAIR(judge).evaluate(["a dog runs"], [["a puppy is running"]]).corpus, judge.usage.requests
        ({'clair_own_prompt': 0.8}, 1)
    """

    def __init__(
        self,
        model: str | Callable[..., Any],
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        name: str | None = None,
        temperature: float | None = TEMPERATURE,
        max_tokens: int | None = MAX_TOKENS,
        request_options: Mapping[str, Any] | None = None,
        concurrency: int | None = None,
        timeout: float = 60.0,
        retries: int = 3,
        rate_limit_wait: float = 180.0,
        max_requests: int | None = None,
        cache: bool = True,
        cache_dir: str | os.PathLike[str] | None = None,
        proxy: str | None = None,
        progress: float | None = 30.0,
    ) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise ValueError(f"name must be a string that is not empty, not {name!r}.")
        usual = 1 if callable(model) else _SERVER_CONCURRENCY
        self._limits = Limits(
            whole_number("concurrency", usual if concurrency is None else concurrency, 1),
            positive_number("timeout", timeout),
            whole_number("retries", retries, 0),
            positive_number("rate_limit_wait", rate_limit_wait),
            None if max_requests is None else whole_number("max_requests", max_requests, 0),
        )
        self.progress = None if progress is None else positive_number("progress", progress)
        fields = _request_fields(temperature, max_tokens, request_options)
        self._source: Endpoint | JudgeFunction
        if callable(model):
            for_servers = (base_url, api_key, api_key_env, proxy, request_options)
            is_usual = fields == {"temperature": TEMPERATURE, "max_tokens": MAX_TOKENS}
            if any(option is not None for option in for_servers) or not is_usual:
                raise ValueError(
                    "A function takes no base_url, key, proxy, temperature, max_tokens or request_options. Set them "
                    "inside it."
                )
            self._source = JudgeFunction(model, self._limits.concurrency, timeout)
            named = model if hasattr(model, "__qualname__") else type(model)
            self.signature = {"judge": name or f"{qualified_name(named)}#{code_digest(model)}"}
            # Nothing in a function's code tells which weights it runs, so without a name its replies are not reused.
            origin = "" if name else uuid.uuid4().hex
        elif not (isinstance(model, str) and model):
            raise TypeError(f"The judge must be a model's name or a function, not {type(model).__name__}.")
        elif base_url is None:
            raise ValueError(
                "The judge needs base_url, the address of its server, such as http://localhost:8000/v1. There is no "
                "default."
            )
        else:
            keys = {"api_key": api_key, "api_key_env": api_key_env}
            self._source = Endpoint(base_url, {"model": model, **fields}, **keys, proxy=proxy, timeout=timeout)
            self.signature = {"judge": model, "request": json.dumps(fields, sort_keys=True)}
            self.signature |= {"judge_name": name} if name else {}
            # Two servers may offer different weights under one model name.
            origin = "" if name else self._source.base_url
        self._identity = (self.signature, origin)
        is_lasting = bool(name) or not callable(model)
        if cache_dir is not None and not (cache and is_lasting):
            raise ValueError("cache_dir needs cache=True, and for a function also name=, which stands for its model.")
        folder = (cache_directory() / "judge" if cache_dir is None else Path(cache_dir).expanduser()).absolute()
        self._cache = ReplyCache(folder if is_lasting else None) if true_or_false("cache", cache) else None
        self._save_as(api_key=None)
        self._start()

    def _start(self) -> None:
        self._traffic = Traffic(self._limits)
        self._workers = Workers(self._limits.concurrency)
        self._latest: WeakSet[Future[Any]] = WeakSet()
        self._lock = threading.Lock()
        self._turns: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._notes: dict[str, type[CaptionWarning]] = {}

    @property
    def usage(self) -> Usage:
        """This process's ``requests``, ``cached`` replies, ``prompt_tokens``, ``completion_tokens`` and ``failed``."""
        return self._traffic.usage

    def __repr__(self) -> str:
        return "Judge(...)" if self._is_unbuilt else f"Judge({self.signature['judge']!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Judge":
        return self

    def _saved_state(self) -> State:
        return {"key": self._source.key_digest() if isinstance(self._source, Endpoint) else None}

    def _load_saved_state(self, state: State) -> None:
        if isinstance(self._source, Endpoint):
            self._source.expect_key(state.get("key"))

    # What metrics call.

    @property
    def address(self) -> str:
        """The server's ``base_url``; nothing for a function."""
        return self._source.base_url if isinstance(self._source, Endpoint) else ""

    @property
    def takes_images(self) -> bool:
        """Whether a message may hold pictures."""
        return isinstance(self._source, Endpoint) or self._source.takes_messages

    def submit(self, tasks: list[Callable[[], Verdict]]) -> "list[Future[Verdict]]":
        """Start tasks that call ``ask``, within the limit on concurrency."""
        if self._traffic.process != os.getpid():
            # Threads do not survive a fork, and the locks that they held stay held.
            self._start()
        if all(future.done() for future in self._latest):
            self._traffic.try_again()
        futures = list(map(self._workers.submit, tasks))
        self._latest = WeakSet(futures) or self._latest
        return futures

    def ask(self, messages: Messages, read: Callable[[Reply], Verdict], *, logprobs: bool = False) -> Verdict:
        """Return what ``read`` makes of the reply, or raise a ``JudgeError``. Only readable replies are cached."""
        if self._cache is None:
            return self._ask(messages, read, logprobs)[0]
        key = request_key(self._identity, messages, logprobs)
        with self._lock:
            turn = self._turns.setdefault(key, threading.Semaphore())
        # Of equal requests that are under way together, one is sent.
        with turn:
            # Release 0.1 kept replies that hold the key. Asking again overwrites them.
            if (reply := self._cache.find(key)) is not None and not self._shows_key(reply):
                with suppress(Unreadable):
                    verdict = read(reply)
                    self._traffic.count(cached=1)
                    return verdict
            verdict, reply = self._ask(messages, read, logprobs)
            try:
                self._cache.keep(key, reply)
            except OSError as error:
                self.note(
                    StorageWarning,
                    f"Cannot write the judge's cache in {self._cache.folder} ({error.strerror}), so a rerun will pay "
                    "for its replies again. Give it a writable cache_dir.",
                )
        return verdict

    def note(self, kind: type[CaptionWarning], note: str) -> None:
        """Leave a warning for the thread that waits, where the user's filters apply."""
        with self._lock:
            self._notes[note] = kind

    def take_notes(self) -> dict[str, type[CaptionWarning]]:
        """Return the warnings that the threads have left since the last call."""
        with self._lock:
            notes, self._notes = self._notes, {}
        return notes

    def _ask(self, messages: Messages, read: Callable[[Reply], Verdict], logprobs: bool) -> tuple[Verdict, Reply]:
        repeats = min(self._limits.retries, _MOST_REPEATS)
        while True:
            try:
                reply = self._reply(messages, logprobs)
                return read(reply), reply
            except JudgeError as error:
                if not (repeats and isinstance(error, Unreadable)):
                    self._traffic.count(failed=1)
                    raise
                repeats -= 1

    def _reply(self, messages: Messages, logprobs: bool) -> Reply:
        if isinstance(self._source, Endpoint):
            self._source.form.check(messages)
        try:
            reply = read_completion(self._traffic.send(lambda: self._source(messages, logprobs)))
        except FieldRefused as refusal:
            if refusal.field == "temperature":
                self.note(
                    ComparisonWarning,
                    f"{self!r} refuses temperature 0, so it samples, and its verdicts vary unless they are cached. "
                    "Give it temperature=None to record that in the signature.",
                )
            return self._reply(messages, logprobs)
        if logprobs and not reply.tokens and isinstance(self._source, Endpoint):
            self.note(
                ComparisonWarning,
                f"{self!r} gives no log-probabilities, so a score is the number that it writes and not an expectation. "
                "Give the metric logprobs=False to record that in the signature.",
            )
        # The text is blanked already, but its tokens would spell the key out.
        return Reply(reply.text) if self._shows_key(reply) else reply

    def _shows_key(self, reply: Reply) -> bool:
        text = reply.text + "".join(token for token, _ in reply.tokens)
        return isinstance(self._source, Endpoint) and self._source.without_key(text) != text


def _request_fields(temperature: Any, max_tokens: Any, others: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if temperature is not None:
        fields["temperature"] = 0.0 if temperature == 0 else positive_number("temperature", temperature)
    if max_tokens is not None:
        fields["max_tokens"] = whole_number("max_tokens", max_tokens, 1)
    if not isinstance(others, Mapping | None):
        raise TypeError('request_options must map fields of the request to values, as in {"seed": 0}.')
    if refused := sorted({"model", "messages", "stream", "n", "api_key", "extra_headers"}.intersection(others or ())):
        raise ValueError(f"request_options cannot set {', '.join(refused)}.")
    return {**fields, **(others or {})}
