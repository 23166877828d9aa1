"""The names in pickles of the first release, such as those that ``save_hyperparameters`` leaves in a checkpoint."""

import pkgutil
import sys
from types import ModuleType
from typing import Any


class Remains:
    """Takes the place of a class that is gone, and holds its attributes for its owner's ``__setstate__``."""

    def __init__(self, *arguments: Any) -> None:
        pass


# For each module that is gone, where its names are now; None for those that have become ``Remains``.
_MODULES: dict[str, dict[str, str | None]] = {
    "data.video.sampling": {"Sampling": "video.sampling"},
    "data.video.segment": {"VideoSegment": "video.segment"},
    "encoders.feature_cache": {"FeatureFolder": None},
    "encoders.picture_models": dict.fromkeys(("PictureModelSource", "Pixels", "Place")),
    "encoders.shared": {"share": None},
    "kernels.reference_set": {"ReferenceLayout": None},
    "kernels.search": {"HashedKeys": None},
    "text.meteor.files": {"DataFile": "text.lexicon.meteor.files"},
    "text.scene_graphs.parsers": dict.fromkeys(("CustomParser", "SpacyParser"), "text.parsing.scene_graphs.parsers"),
    "text.tokenizer": {"shared_tokenizer": "text.tokenizers.choice"},
    "text.word_vectors.shared": {"WordVectors": "text.lexicon.word_vectors.shared"},
}


class _EarlierModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        places = _MODULES[self.__name__.partition(".")[2]]
        if name not in places:
            raise AttributeError(name)
        return pkgutil.resolve_name(f"{__package__}.{places[name]}:{name}") if places[name] else Remains


def let_pickles_find_them() -> None:
    for module in _MODULES:
        sys.modules[f"{__package__}.{module}"] = _EarlierModule(f"{__package__}.{module}")
