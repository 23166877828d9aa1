"""Finding a model of transformers, and loading it quietly."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


def find_folder(model: Any, subject: str, *, needs_organisation: bool) -> Path | None:
    """Return the folder that a ``model=`` option names, or None for a name on the hub. ``subject`` opens the errors."""
    forms = f"{subject} is a name on the Hugging Face hub, or a folder written by save_pretrained()"
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"{forms}, not {model!r:.80}.")
    name = os.fspath(model)
    if name and Path(name).expanduser().is_dir():
        return Path(name).expanduser().resolve()
    on_hub = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name) if isinstance(model, str) else None
    if not on_hub or (needs_organisation and not on_hub[1]) or Path(name).is_file():
        raise ValueError(f"{forms}, and {name!r} is neither.")
    return None


def load_tokenizer(transformers: Any, location: str) -> Any:
    """Return a model's tokenizer, whose size must then be checked."""
    try:
        return transformers.AutoTokenizer.from_pretrained(location, trust_remote_code=False)
    except TypeError as error:
        # That is how transformers 4 says that the files are missing.
        raise ValueError(f"The model {location} has no tokenizer. Save the model's own tokenizer beside it.") from error


def check_tokenizer(tokenizer: Any, config: Any, label: str) -> None:
    """Refuse the handful of tokens that transformers 5 makes up for a folder without tokenizer files."""
    # Models may round their number of tokens up.
    if not 0.9 * config.vocab_size <= len(tokenizer) <= config.vocab_size:
        raise ValueError(
            f"The model {label} has {config.vocab_size} tokens and its tokenizer {len(tokenizer)}. Save the model's "
            "own tokenizer beside it."
        )


def plain_pieces(backend_tokenizer: Any, text: str) -> list[int]:
    """Tokenize without special tokens. The tokenizer stores UTF-8, which has no lone surrogates."""
    return list(backend_tokenizer.encode(_SURROGATE.sub("\ufffd", text), add_special_tokens=False).ids)


@contextmanager
def without_warnings(logging: Any) -> Iterator[None]:
    """transformers would advise training the model, on account of the heads and the pooler that are not used."""
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
