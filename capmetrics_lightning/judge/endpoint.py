"""An OpenAI-compatible server, at the address that the user gave and at no other."""

import asyncio
import hashlib
import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from capmetrics_lightning.judge.keys import holds_a_key, without_key
from capmetrics_lightning.judge.reply import JudgeError, Messages, Unavailable, Unreadable
from capmetrics_lightning.judge.request_form import RequestForm
from capmetrics_lightning.support.extras import import_extra
from capmetrics_lightning.support.random_state import keeping_random_state

_MOST_BYTES = 2**24
_AZURE = "For Azure, base_url is https://RESOURCE.openai.azure.com/openai/v1/ and the model is the deployment's name."


class Endpoint:
    """Sends one request at a time for each thread that calls it.

    Attributes:
        form: What the requests hold.
    """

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
        self.form = RequestForm(body)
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
        with keeping_random_state():
            self._http = import_extra("httpx2", "judge")
        # It follows SSL_CERT_FILE and SSL_CERT_DIR.
        self._certificates = self._http.create_ssl_context()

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
        if self._has_lost_key:
            raise JudgeError(
                "the judge was pickled, which leaves its key behind; give it api_key_env= in place of api_key="
            )
        body = self.form.body(messages, logprobs)
        try:
            # A client's own time-out starts anew with every byte. Cancelling ends the request and closes its socket.
            response, content = asyncio.run(asyncio.wait_for(self._post(body), self._timeout))
        except asyncio.TimeoutError:
            raise Unavailable(f"no reply came within timeout={self._timeout:g} seconds") from None
        except Exception as error:
            cause = self.without_key(str(error) or type(error).__name__)
            raise Unavailable(f"{self.base_url} cannot be reached: {cause!r:.200}") from None
        if content is None:
            raise Unavailable(f"the server's answer has more than {_MOST_BYTES // 2**20} MiB", may_pass=False)
        text = self.without_key(content.decode(errors="replace"))
        if not response.is_success:
            raise self._refusal(response, text, body)
        self.form.note_answer(body)
        with suppress(ValueError, RecursionError):
            if isinstance(completion := json.loads(text), dict):
                return completion
        raise Unreadable(f"the server's answer is not a chat completion: {text!r:.80}")

    def without_key(self, text: str) -> str:
        """Return the text with the key blanked."""
        return without_key(text, self._key)

    async def _post(self, body: Mapping[str, Any]) -> tuple[Any, bytearray | None]:
        """Return the response, and its content unless that is too large."""
        # A compressed answer could grow past the limit in one step.
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if self._key is not None:
            headers["Authorization"] = f"Bearer {self._key}"
        # Redirects and the environment's proxies would take a request to an address that was not given.
        client = self._http.AsyncClient(
            follow_redirects=False, trust_env=False, proxy=self._proxy, verify=self._certificates, timeout=None
        )
        url, content = f"{self.base_url}/chat/completions", bytearray()
        async with client, client.stream("POST", url, content=json.dumps(body), headers=headers) as response:
            async for part in response.aiter_raw():
                content += part
                if len(content) > _MOST_BYTES:
                    return response, None
        return response, content

    def _refusal(self, response: Any, text: str, body: Mapping[str, Any]) -> JudgeError:
        status = response.status_code
        if 300 <= status < 400:
            return Unavailable(
                f"the server redirects ({status}), which is not followed; check base_url", may_pass=False
            )
        if status == 401:
            # Servers quote parts of a wrong key.
            return Unavailable("the server wants a valid key (401); see api_key_env", may_pass=False)
        reason, pause = f"the server answered {status}: {text!r:.200}", _pause(response.headers)
        if status == 429 and "insufficient_quota" in text:
            # An empty account does not fill by waiting.
            return Unavailable(reason, may_pass=False)
        if status == 429 and "request too large" in text.lower():
            return JudgeError(reason)
        if status == 429 or (status == 503 and pause):
            return Unavailable(reason, pause=pause)
        if status in (400, 403, 422) and (refused := self.form.refused_field(body, text, reason)):
            return refused
        if status in (400, 422):
            self.form.note_refusal(body, reason)
        if status in (400, 413, 422):
            return JudgeError(reason)
        if status == 404 and "/openai/deployments/" in self.base_url:
            reason += f". {_AZURE.removesuffix('.')}"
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
    is_azure = str(parts.hostname).endswith(".azure.com")
    if "api-version=" in parts.query or (is_azure and parts.path.startswith("/openai/deployments/")):
        raise ValueError(f"{option} is an address of Azure's classic interface. {_AZURE}")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(f"{option} must hold no password and no query, since logs show it. Use api_key_env for a key.")
    return url.rstrip("/")


def _checked_key(key: str) -> str:
    if not (isinstance(key, str) and key.strip() and key.isascii() and key.strip().isprintable()):
        raise ValueError("The judge's key must be one line of ASCII text. Leave it out if the server needs none.")
    return key.strip()


def _pause(headers: Mapping[str, str]) -> float:
    """Return the seconds that the server asks for, or 0."""
    for name, seconds in (
        ("retry-after-ms", lambda value: float(value) / 1000),
        ("retry-after", float),
        ("retry-after", lambda value: parsedate_to_datetime(value).timestamp() - time.time()),
    ):
        with suppress(KeyError, OverflowError, ValueError):
            return max(0.0, seconds(headers[name]))
    return 0.0
