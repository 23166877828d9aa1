"""Metrics by name: ours, those of installed packages, and ``module:name``. Each is imported when it is asked for."""

import copy
import difflib
import pkgutil
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from typing import Any

from capmetrics_lightning.scoring.names import DEFAULT_METRICS, METRICS, as_key, usual_name
from capmetrics_lightning.scoring.scorer import Scorer
from capmetrics_lightning.support.memory_cache import remembered
from capmetrics_lightning.support.pickling import is_building_from_file

# LightningCLI tries these in order.
MetricLike = str | Scorer | Callable[..., Any]

ENTRY_POINT_GROUP = "capmetrics_lightning.metrics"


def metric_names() -> list[str]:
    """Return our metrics' names, and then those that installed packages add."""
    return list(dict.fromkeys([*METRICS, *sorted(_installed())]))


@remembered(1)
def _installed() -> dict[str, str]:
    """Finding entry points reads the metadata of every installed package. Of equal names, the first counts."""
    points = list(entry_points(group=ENTRY_POINT_GROUP))
    return {point.name: f"{point.module}:{point.attr}" for point in reversed(points)}


def metric_class(name: str, *, stateless: bool = False) -> Any:
    """Return the class of the metric with this name; with ``stateless``, its scorer if it has one of its own."""
    found = _find(name, stateless)
    return (
        found
        if isinstance(found, type)
        else type(found)
        if isinstance(found, Scorer)
        else _ours("function.FunctionMetric")
    )


def make_metric(choice: MetricLike, /, *, stateless: bool = False, **options: Any) -> Any:
    """Return the metric that a name or a function stands for. An instance is returned as it is."""
    found = _find(choice, stateless) if isinstance(choice, str) else choice
    if isinstance(choice, str) and isinstance(found, type):
        return found(**options)
    if isinstance(found, Scorer):
        if options:
            raise ValueError(f"{choice} is a metric that is made already. Name its class to set {', '.join(options)}.")
        return found if found is choice else copy.deepcopy(found)
    if not is_plain_callable(found):
        raise TypeError(
            "metrics takes a list of names such as 'cider_d', instances such as CIDErD(), and functions of a caption "
            f"and its references, not {choice!r:.80}."
        )
    return _ours("function.FunctionMetric")(found, **options)


def is_plain_callable(value: Any) -> bool:
    """Classes and other libraries' metrics can be called too, but not with one sample."""
    is_metric = "torchmetrics" in sys.modules and isinstance(value, sys.modules["torchmetrics"].Metric)
    return callable(value) and not isinstance(value, type) and not is_metric


def _ours(place: str) -> Any:
    module, _, name = place.rpartition(".")
    return pkgutil.resolve_name(f"capmetrics_lightning.metrics.{module}:{name}")


def _find(name: str, stateless: bool) -> Any:
    if place := METRICS.get(usual_name(name)):
        if not place.startswith(("lexical.", "diagnostic.")):
            return _ours(place)
        return _ours(f"{place}Scorer" if stateless else f"counting.{place.rpartition('.')[2]}")
    if name.lower() == "cider":
        raise ValueError(
            f"The name {name!r} is ambiguous. Use 'cider_d' for what papers and pycocoevalcap call CIDEr, or "
            "'cider_plain' for the variant without clipping and length penalty."
        )
    place = _installed().get(name, name)
    if ":" not in place:
        close = difflib.get_close_matches(name.lower(), metric_names(), n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ValueError(
            f"Unknown metric {name!r}.{hint} The metrics are: {', '.join(metric_names())}. One of your own is named "
            "as module:name."
        )
    if place == name and is_building_from_file.get():
        raise ValueError(f"A file names the metric {name!r:.80}, and nothing is imported at a file's request.")
    try:
        found = pkgutil.resolve_name(place)
    except (AttributeError, ImportError, ValueError) as error:
        raise ValueError(
            f"The metric {name!r} cannot be imported: {error}. Write module:name, as in lab:shared_words for a "
            "function in lab.py, and put the module on Python's path."
        ) from error
    if not (issubclass(found if isinstance(found, type) else type(found), Scorer) or is_plain_callable(found)):
        raise TypeError(f"{name} is {found!r:.80}, which is neither a function nor a CaptionMetric.")
    return found


def make_metrics(choices: Sequence[MetricLike] | MetricLike | None, *, stateless: bool = False) -> list[Any]:
    """Make each choice a metric, and check that no two of them share a name or a key."""
    if choices is None:
        choices = DEFAULT_METRICS
    listed = choices if isinstance(choices, Sequence) and not isinstance(choices, str) else [choices]
    # Several keys of BLEU ask for it once.
    bleus = [place for place, choice in enumerate(listed) if isinstance(choice, str) and usual_name(choice) == "bleu"]
    kept = [choice for place, choice in enumerate(listed) if place not in bleus[1:]]
    metrics = [make_metric(choice, stateless=stateless) for choice in kept]
    if not metrics:
        raise ValueError("metrics is empty. Name at least one, or leave it out to get the default ones.")
    names = Counter(name for metric in metrics for name in {metric.name, *metric.result_keys})
    for name, count in names.items():
        if count > 1:
            raise ValueError(
                f"Two metrics report under {name!r}. Give one of them another name=, which a function takes as "
                "FunctionMetric(function, name=...)."
            )
    return metrics


def is_lower_better(metric: Scorer, key: str) -> bool:
    return metric.higher_is_better is False or key in metric.lower_is_better


def choose_key(metric: Scorer, key: str | None, role: str, asked_as: Any = None) -> str:
    """Return the result key that a ``key=`` option names. By default it is the only one, or the name that was used."""
    keys = metric.result_keys
    if key is None and isinstance(asked_as, str) and as_key(asked_as) in keys:
        return as_key(asked_as)
    if key is None and (len(keys) == 1 or keys[0] == metric.name):
        return keys[0]
    if key is None or key not in keys:
        kind = type(metric).__name__
        raise ValueError(f"Choose which score of {kind} is the {role}: key must be one of {keys}, not {key!r}.")
    return key
