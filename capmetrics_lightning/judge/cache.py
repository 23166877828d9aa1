"""Replies that have been paid for once."""

import hashlib
import json
from pathlib import Path
from typing import Any

from capmetrics_lightning.judge.reply import Reply
from capmetrics_lightning.support.atomic import write_text
from capmetrics_lightning.support.memory_cache import MemoryCache

_VERSION = 1

_in_memory: MemoryCache[str, Reply] = MemoryCache(
    2**26, lambda _, reply: 400 + len(reply.text) + 200 * len(reply.tokens)
)


def request_key(*parts: Any) -> str:
    """Return the name under which the reply is kept. ``parts`` is all that it depends on."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class ReplyCache:
    """One file a reply, so that ranks and jobs share a folder without locks. Without a folder, memory is used."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def find(self, key: str) -> Reply | None:
        """Return the reply, unless it is missing, damaged or cut."""
        if self.folder is None:
            return _in_memory.find(key)
        try:
            stored = json.loads(_path(self.folder, key).read_bytes())
            tokens = tuple((token, dict(numbers)) for token, numbers in stored["tokens"])
            is_whole = stored["version"] == _VERSION and isinstance(stored["text"], str)
            return Reply(stored["text"], tokens) if is_whole and not stored["is_cut"] else None
        except (LookupError, OSError, TypeError, ValueError):
            return None

    def keep(self, key: str, reply: Reply) -> None:
        """Store the reply, or raise an ``OSError``."""
        if self.folder is None:
            _in_memory.put_many({key: reply})
        else:
            write_text(_path(self.folder, key), json.dumps({"version": _VERSION, "is_cut": False, **vars(reply)}))


def _path(folder: Path, key: str) -> Path:
    return folder / key[:2] / f"{key}.json"
