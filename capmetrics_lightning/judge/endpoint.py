"""An OpenAI-compatible server, at the address that the user gave and at no other."""

import hashlib
import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from capmetrics_lightning.judge.keys import holds_a_key, without_key
from capmetrics_lightning.judge.reply import JudgeError, LogprobsRefused, Messages, Unavailable, Unreadable
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.random_state import keeping_random_state

_LONGEST_PAUSE = 60.0
_TOP_LOGPROBS = 5


class Endpoint:
    """Sends one request at a time for each thread that calls it."""

    def __init__(
        self,
        base_url: str,
        body: Mapping[str, Any],
        *,
        api_key: str | None,
        api_key_env: str | None,
        proxy: str | None,
        timeout: float,
    ) -> None:
        self.base_url = _address("base_url", base_url)
        self._proxy = None if proxy is None else _address("proxy", proxy)
        if api_key is not None and api_key_env is not None:
            raise ValueError("Pass either api_key or api_key_env.")
        self._body = dict(body)
        self._timeout = timeout
        self._variable = api_key_env
        self._has_lost_key = False
        if api_key_env is not None and not (api_key := os.environ.get(api_key_env)):
            # The value is not shown, since it may be the key itself.
            raise ValueError("api_key_env must be the name of an environment variable that is set, and holds the key.")
        self._key = None if api_key is None else _checked_key(api_key)
        if holds_a_key({field: value for field, value in body.items() if field != "model"}, self._key):
            raise ValueError(
                "request_options must hold no key, password or header, since signatures and pickles show them. Use "
                "api_key_env for the key."
            )
        self._clients: dict[int, Any] = {}
        self._locks: dict[int, threading.Lock] = {}
        with keeping_random_state():
            import_extra("openai", "judge")

    def key_digest(self) -> str | None:
        """Return what a pickle holds in place of the key. Only someone who has the key can make it for an address."""
        place = repr((self.base_url, self._proxy)).encode()
        return None if self._key is None else hashlib.pbkdf2_hmac("sha256", self._key.encode(), place, 100_000).hex()

    def expect_key(self, digest: str | None) -> None:
        """Keep a stranger's checkpoint from sending a variable of its choice to an address of its choice."""
        if self._key is not None and digest != self.key_digest():
            raise ValueError(
                f"This Judge was saved with another key than the one in {self._variable}, which is therefore not sent "
                f"to {self.base_url}. Make the judge anew; load_from_checkpoint takes replacements by name."
            )
        self._has_lost_key = self._key is None and digest is not None

    def __call__(self, messages: Messages, logprobs: bool) -> Any:
        """Return the body of the server's answer."""
        import openai

        if self._has_lost_key:
            raise JudgeError(
                "the judge was pickled, which leaves its key behind; give it api_key_env= in place of api_key="
            )
        body = {**self._body, "messages": messages}
        if logprobs:
            body = {"logprobs": True, "top_logprobs": _TOP_LOGPROBS, **body}
        try:
            text = self._client().post("/chat/completions", body=body, cast_to=str)
        except openai.APIStatusError as error:
            raise self._refusal(error.response, logprobs) from None
        except openai.APITimeoutError:
            raise Unavailable(f"no reply came within timeout={self._timeout:g} seconds") from None
        except Exception as error:
            cause = self.without_key(str(error.__cause__ or error))
            raise Unavailable(f"{self.base_url} cannot be reached: {cause!r:.200}") from None
        text = self.without_key(text)
        with suppress(ValueError, RecursionError):
            if isinstance(completion := json.loads(text), dict):
                return completion
        raise Unreadable(f"the server's answer is not a chat completion: {text!r:.80}")

    def without_key(self, text: str) -> str:
        """Return the text with the key blanked."""
        return without_key(text, self._key or os.environ.get(self._variable or "", "").strip())

    def _client(self) -> Any:
        import openai

        # A forked process must not share its parent's connections.
        process = os.getpid()
        with self._locks.setdefault(process, threading.Lock()):
            if process not in self._clients:
                # Redirects and the environment's proxies would take a request to an address that was not given.
                hooks = {"request": [self._set_headers]}
                http = openai.DefaultHttpxClient(
                    follow_redirects=False, trust_env=False, proxy=self._proxy, event_hooks=hooks
                )
                self._clients[process] = openai.OpenAI(
                    base_url=self.base_url, api_key="unused", timeout=self._timeout, max_retries=0, http_client=http
                )
        return self._clients[process]

    def _set_headers(self, request: Any) -> None:
        """Replace all headers: the client adds some from ``OPENAI_*`` variables, which are meant for another server."""
        kept = {name: request.headers[name] for name in ("Content-Length", "User-Agent")}
        request.headers.clear()
        request.headers.update({"Host": request.url.netloc.decode(), "Content-Type": "application/json", **kept})
        if self._key is not None:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _refusal(self, response: Any, logprobs: bool) -> JudgeError:
        status = response.status_code
        if 300 <= status < 400:
            return Unavailable(
                f"the server redirects ({status}), which is not followed; check base_url", may_pass=False
            )
        if status == 401:
            # Servers quote parts of a wrong key.
            return Unavailable("the server wants a valid key (401); see api_key_env", may_pass=False)
        text = self.without_key(response.text)
        reason = f"the server answered {status}: {text!r:.200}"
        if status == 429:
            return Unavailable(reason, pause=_pause(response.headers.get("retry-after", "")))
        if status in (400, 403, 422) and logprobs and "logprobs" in text:
            return LogprobsRefused(reason)
        if status in (400, 413, 422):
            return JudgeError(reason)
        return Unavailable(reason, may_pass=status in (408, 409) or status >= 500)


def _address(option: str, url: str) -> str:
    # No message quotes the address, which may hold a secret.
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or not url.isprintable() or " " in url:
        raise ValueError(f"{option} must be an address that starts with http:// or https://.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(f"{option} must hold no password and no query, since logs show it. Use api_key_env for a key.")
    return url.rstrip("/")


def _checked_key(key: str) -> str:
    if not (isinstance(key, str) and key.strip() and key.isascii() and key.strip().isprintable()):
        raise ValueError("The judge's key must be one line of ASCII text. Leave it out if the server needs none.")
    return key.strip()


def _pause(retry_after: str) -> float:
    try:
        return max(0.0, min(float(retry_after), _LONGEST_PAUSE))
    except ValueError:
        return 0.0
