"""Keeping API keys out of all that is shown or stored."""

import re
from collections.abc import Mapping
from functools import lru_cache
from html.entities import html5
from typing import Any

# Placeholders such as "EMPTY" or "0" are no secret, and blanking them would damage replies.
_SHORTEST_SECRET = 8
_CREDENTIAL_NAME = re.compile(
    r"^(?:key|token|auth)$|(?:api|access|auth|bearer|hf|private|session|subscription)[-_]?(?:key|token)"
    r"|secret|password|authorization|credential|header",
    re.IGNORECASE,
)
_CREDENTIAL_VALUE = re.compile(r"\b(?:Bearer |sk-|hf_|gsk_|AIza)[\w.-]{8}")


def without_key(text: str, key: str | None) -> str:
    """Return the text with the key blanked, in whatever escapes of JSON, Python, URLs or HTML it is written."""
    return _spellings(key).sub("[key]", text) if key and len(key) >= _SHORTEST_SECRET else text


def holds_a_key(value: Any, key: str | None, is_credential: bool = False) -> bool:
    """Return whether any text within the value is this key, looks like one, or stands under the name of one."""
    if isinstance(value, Mapping):
        return any(
            holds_a_key(name, key) or holds_a_key(part, key, is_credential or bool(_CREDENTIAL_NAME.search(str(name))))
            for name, part in value.items()
        )
    if isinstance(value, list | tuple):
        return any(holds_a_key(part, key, is_credential) for part in value)
    if not isinstance(value, str) or len(value) < _SHORTEST_SECRET:
        return False
    return is_credential or bool(_CREDENTIAL_VALUE.search(value)) or without_key(value, key) != value


@lru_cache(maxsize=8)
def _spellings(key: str) -> re.Pattern[str]:
    return re.compile("".join(map(_spellings_of_character, key)))


def _spellings_of_character(character: str) -> str:
    code = f"(?i:{ord(character):02x})"
    entities = [name for name, meaning in html5.items() if meaning == character and name.endswith(";")]
    entity = "|".join([f"#0*{ord(character)};", f"#[xX]0*{code};", *entities])
    # Each proxy that quotes another's JSON doubles the backslashes.
    return rf"(?:\\{{1,16}}(?:u00|x){code}|%(?:25)?{code}|&(?:amp;)?(?:{entity})|\\{{0,15}}{re.escape(character)})"
