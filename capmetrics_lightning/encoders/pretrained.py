"""Finding a model of transformers, and loading it strictly and quietly."""

import os
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from capmetrics_lightning.encoders.holder import Loaded, Source, file_stamps
from capmetrics_lightning.support.extras import import_extra

_SURROGATE = re.compile("[\ud800-\udfff]")
# The hub serves these organisations' models with and without the prefix.
_OPTIONAL_PREFIX = re.compile("^(FacebookAI|google-bert|distilbert)/")


@dataclass(frozen=True)
class Place:
    """A repository of the hub or a folder. ``extra`` is the one that brings what its kind of model needs."""

    label: str
    folder: Path | None
    location: str = field(compare=False)
    extra: str

    @classmethod
    def of(cls, model: Any, subject: str = "A text model", extra: str = "semantic") -> "Place":
        """Make sense of a ``model=`` option. ``subject`` opens the errors."""
        forms = f"{subject} is a name on the Hugging Face hub, or a folder written by save_pretrained()"
        if not isinstance(model, str | os.PathLike):
            raise TypeError(f"{forms}, not {model!r:.80}.")
        name = os.fspath(model)
        if name and (folder := Path(name).expanduser().resolve()).is_dir():
            return cls("transformers folder", folder, str(folder), extra)
        on_hub = re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name) if isinstance(model, str) else None
        # Only text models are old enough to have names without an organisation.
        if not on_hub or (extra != "semantic" and not on_hub[1]) or Path(name).is_file():
            raise ValueError(f"{forms}, and {name!r} is neither.")
        return cls(_OPTIONAL_PREFIX.sub("", name), None, name, extra)

    @property
    def transformers(self) -> Any:
        return import_extra("transformers", self.extra)

    def require_type(self, model_type: str, remedy: str) -> Any:
        """Return the model's configuration, if it is of this type."""
        config = self.transformers.AutoConfig.from_pretrained(self.location, trust_remote_code=False)
        if config.model_type != model_type:
            raise ValueError(f"The model {self.location} is a {config.model_type!r}. {remedy}")
        return config

    def model(self, kind: str, **options: Any) -> tuple[Any, list[str]]:
        """Return the model as this class of transformers, and the names of the weights that had to be made up."""
        model, report = getattr(self.transformers, kind).from_pretrained(
            self.location,
            dtype=torch.float32,
            weights_only=True,
            trust_remote_code=False,
            output_loading_info=True,
            **options,
        )
        return model, sorted(name for name in report["missing_keys"] if not name.endswith("num_batches_tracked"))

    def image_options(self) -> dict[str, Any]:
        return dict(self.transformers.ImageProcessingMixin.get_image_processor_dict(self.location)[0])


@dataclass(frozen=True)
class Pretrained(Source[Loaded]):
    """The backbone that ``read`` makes of a place."""

    place: Place
    read: Callable[[Place], Loaded]

    def key(self) -> Hashable:
        return self, file_stamps(self.place.folder)

    def load(self) -> Loaded:
        # transformers would advise training the model, on account of the heads and the pooler that are not used.
        logging = self.place.transformers.logging
        level = logging.get_verbosity()
        logging.set_verbosity_error()
        try:
            return self.read(self.place)
        finally:
            logging.set_verbosity(level)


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


class Pieces:
    """Tokenizes without special tokens, padding or truncation."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer.backend_tokenizer
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def __call__(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(without_surrogates(text), add_special_tokens=False).ids)


def without_surrogates(text: str) -> str:
    """Replace lone surrogates, since tokenizers store UTF-8, which has none."""
    return _SURROGATE.sub("\ufffd", text)
