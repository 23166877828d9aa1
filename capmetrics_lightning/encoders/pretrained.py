"""Finding a model of transformers, and loading it strictly and quietly."""

import os
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from capmetrics_lightning.support.extras import import_extra

# The hub serves these organisations' models with and without the prefix.
_OPTIONAL_PREFIX = re.compile("^(FacebookAI|google-bert|distilbert)/")
_TEXT_MODEL = "A text model"


def locate(model: Any, subject: str = _TEXT_MODEL) -> str:
    """Turn a ``model=`` option into a name on the hub or the absolute path of a folder. ``subject`` opens errors."""
    forms = f"{subject} is a name on the Hugging Face hub, or a folder written by save_pretrained()"
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"{forms}, not {model!r:.80}.")
    name: str = os.fspath(model)
    if name and (folder := Path(name).expanduser().resolve()).is_dir():
        return str(folder)
    on_hub = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name) if isinstance(model, str) else None
    # Only text models are old enough to have names without an organisation.
    if not on_hub or (subject != _TEXT_MODEL and not on_hub[1]) or Path(name).is_file():
        raise ValueError(f"{forms}, and {name!r} is neither.")
    return name


def label_of(location: str) -> str:
    """Return what signatures call the model at a location."""
    return "transformers folder" if Path(location).is_absolute() else _OPTIONAL_PREFIX.sub("", location)


def location_key(location: str) -> Hashable:
    """Return something that names a model, and changes when its file or a file in its folder is rewritten."""
    if not (path := Path(location)).is_absolute():
        return label_of(location)
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    return path, tuple((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)


@contextmanager
def quiet_transformers(extra: str) -> Iterator[Any]:
    """Yield the library. It would advise training a model, on account of the heads and the pooler that are unused."""
    transformers = import_extra("transformers", extra)
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(level)


def require_type(transformers: Any, location: str, model_type: str, remedy: str) -> Any:
    """Return the model's configuration, if it is of this type."""
    config = transformers.AutoConfig.from_pretrained(location, trust_remote_code=False)
    if config.model_type != model_type:
        raise ValueError(f"The model {location} is a {config.model_type!r}. {remedy}")
    return config


def load_model(model_class: Any, location: str, **options: Any) -> tuple[Any, list[str]]:
    """Return the model, and the names of the weights that had to be made up."""
    model, report = model_class.from_pretrained(
        location, dtype=torch.float32, weights_only=True, trust_remote_code=False, output_loading_info=True, **options
    )
    return model, sorted(name for name in report["missing_keys"] if not name.endswith("num_batches_tracked"))


def image_options(transformers: Any, location: str) -> dict[str, Any]:
    return dict(transformers.ImageProcessingMixin.get_image_processor_dict(location)[0])


def load_tokenizer(transformers: Any, location: str) -> Any:
    """Return a model's tokenizer, whose size must then be checked."""
    try:
        return transformers.AutoTokenizer.from_pretrained(location, trust_remote_code=False)
    except TypeError as error:
        # Some tokenizers take None for the path of a missing file.
        raise ValueError(f"The model {location} has no tokenizer. Save the model's own tokenizer beside it.") from error


def check_tokenizer(tokenizer: Any, config: Any, label: str) -> None:
    """Refuse the handful of tokens that transformers 5 makes up for a folder without tokenizer files."""
    # Models may round their number of tokens up.
    if not 0.9 * config.vocab_size <= len(tokenizer) <= config.vocab_size:
        raise ValueError(
            f"The model {label} has {config.vocab_size} tokens and its tokenizer {len(tokenizer)}. Save the model's "
            "own tokenizer beside it."
        )
