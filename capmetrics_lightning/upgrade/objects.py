"""What each object of release 0.1 becomes: the call of ``restore`` that the present release would write for it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import capmetrics_lightning
from capmetrics_lightning.metrics.state import state_types
from capmetrics_lightning.support.pickling import VERSION, State, as_data, plain, restore
from capmetrics_lightning.text.cleaning import DEFAULT_CLEANING
from capmetrics_lightning.upgrade.arguments import Found, arguments_of, attributes, is_ours, with_helpers
from capmetrics_lightning.upgrade.inert import Stored, real, tensor_values

Reduced = tuple[Any, ...]

_COUNTING = ("BLEU", "RougeL", "RougeN", "RougeS", "RougeW")
# A user's subclass may hold these, which are still where and as they were.
_UNCHANGED = ("Clips", "DataFile", "FrequencyTable", "MeteorFiles", "Rows", "TextWords", "TokenWords", "WeightedClips")
# They only kept track of warnings.
_WATCHES = ("MarkupWatch", "RankingWatch")
# These come out differently from what is left of their options, and the scores do not.
_UNCHECKED_SETTINGS = ("words", "covariance")


def is_outdated(stored: Stored) -> bool:
    """Tell whether it is one of our objects, or of a user's subclass of a metric or of ``MetricReward``."""
    names = attributes(stored).keys()
    return (
        not _is_unchanged(stored)
        if is_ours(stored)
        else "state_types" in names or names >= {"metric", "videos", "signature"}
    )


def _is_unchanged(stored: Stored) -> bool:
    return stored.name in _UNCHANGED and stored.module != "capmetrics_lightning.text.meteor.files"


def is_lost(stored: Stored) -> bool:
    """Tell whether an outdated object was internal and is gone. Only a user's subclass can still hold one."""
    return is_ours(stored) and stored.name not in (*_DATA, *_WATCHES, *dir(capmetrics_lightning))


def upgraded(stored: Stored) -> Reduced:
    """Return the ``__reduce__`` that takes the place of an outdated object's."""
    found = attributes(stored)
    if not is_ours(stored):
        if "state_types" in found:
            stored.state |= {"cleaning": DEFAULT_CLEANING, "dist_sync_fn": _own_sync_function(found)}
            # ROUGE's option of this name would hide the hook.
            stored.state.pop("measure", None)
        elif is_ours(found["metric"]):
            stored.state.setdefault("_counts", Counter())
            found["metric"].state |= {"is_reward": True, "withholds": False}
        return stored.__reduce__()
    if stored.name in _DATA:
        return _DATA[stored.name](stored, found)
    if stored.name not in dir(capmetrics_lightning):
        return dict, ()
    if "clips" in found:
        arguments, state = _index(found)
    elif stored.name == "CLIPScoreReward":
        metric = found["metric"]
        options = arguments_of(metric, getattr(capmetrics_lightning, metric.name))
        arguments, state = options | {"videos": real(found["videos"]), "references": found["references"]}, {}
    else:
        arguments, state = arguments_of(stored, getattr(capmetrics_lightning, stored.name)), _state(stored, found)
    state["scalars"] = {name: found[name] for name in _SCALARS if name in found}
    if stored.name in ("TRLReward", "VerlReward"):
        state["scalars"] = {"__name__": found["name"]}
    return restore, (stored.name, VERSION, plain(arguments), plain(state))


def _own_sync_function(metric: Found) -> Any:
    return None if getattr(metric["dist_sync_fn"], "name", "") == "gather_from_ranks" else metric["dist_sync_fn"]


def _state(stored: Stored, found: Found) -> State:
    if "state_types" in found:
        return _metric_state(stored, found)
    if stored.name == "CaptionEvaluator":
        history = attributes(with_helpers(stored)["history"])
        return {"history": {"version": 1, **history}, "last_reports": found["last_reports"]}
    if stored.name == "Judge":
        return {"key": "unknown" if with_helpers(stored).get("has_key") else None}
    return {"counts": dict(found.get("counts", {}))}


def _metric_state(stored: Stored, found: Found) -> State:
    samples = {name: found[name] for name in found["state_types"]}
    state = {
        "settings": {key: value for key, value in found["settings"].items() if key not in _UNCHECKED_SETTINGS},
        "samples": _counted(stored, found) if stored.name in _COUNTING and "markup_watch" not in found else samples,
        "persistent": any(found["persistent"].values()),
        "options": {option: found[option] for option in ("compute_on_cpu", "sync_on_compute")},
        "device": None,
        "idf": found.get("fixed_idf", found.get("weights")),
    }
    if fitted := attributes(found.get("fitted")):
        state["weights"] = {"tensors": _tensors(fitted["network"]), "description": attributes(fitted["description"])}
    return state


def _counted(stored: Stored, found: Found) -> dict[str, list[Any]]:
    """The first release kept word hashes where the present one keeps counts, and under other names."""
    kind = getattr(capmetrics_lightning, stored.name)
    metric = kind(**arguments_of(stored, kind) | {"tokenizer": "none"})
    metric.add_word_hashes([list(map(tensor_values, found[name])) for name in found["state_types"]])
    names = state_types(repr((found["name"], found["settings"], f"{found['settings']['tokenizer']}counted")))
    return {
        name: [chunk.numpy() for chunk in chunks]
        for name, chunks in zip(names, metric.metric_state.values(), strict=True)
    }


def _tensors(module: Stored, prefix: str = "") -> dict[str, Any]:
    """Return what ``state_dict`` would."""
    parts = attributes(module)
    own = {**parts["parameters"], **parts["buffers"]}
    kept = (name for name in own if own[name] is not None and name not in parts["non_persistent_buffers_set"])
    tensors = {prefix + name: own[name] for name in kept}
    for name, child in parts["modules"].items():
        tensors |= {} if child is None else _tensors(child, f"{prefix}{name}.")
    return tensors


def _index(reward: Found) -> tuple[Found, State]:
    """Return the arguments and the state of a CIDEr reward."""
    if "table" in reward:
        ngrams, clip_bounds, inverse_norms = real(reward["references"].arguments)
        keys, counts, documents, *_ = real(reward["table"].arguments)
        arrays = dict(zip(("ngrams", "ngram_bounds"), real(ngrams.arguments), strict=True))
        arrays |= {"clip_bounds": clip_bounds, "inverse_norms": inverse_norms}
        arrays |= {"table_keys": keys, "table_counts": counts, "table_documents": [documents]}
        if "runs" in reward:
            runs, bounds = real(reward["runs"].arguments[0].arguments)
            arrays |= {"runs": runs, "run_bounds": bounds, "lengths": real(reward["lengths"])}
    else:
        weighted = attributes(next(iter(reward["indexes"].values())))
        index, table = attributes(weighted["index"]), attributes(weighted["table"])
        parts = index | attributes(index["layout"]) | weighted | {f"table_{name}": table[name] for name in table}
        tensors = (name for name, part in parts.items() if isinstance(part, Stored) and not is_ours(part))
        arrays = {name: tensor_values(parts[name]) for name in tensors} | {"table_documents": [table["documents"]]}
    tokenizer = attributes(reward["words"]).get("tokenizer")
    arguments = {"tokenizer": tokenizer and tokenizer.arguments[0], "clean": True}
    return arguments, {"arrays": arrays, "index": {"signature": reward["signature"], "ids": list(reward["clips"])}}


def _event_references(_: Stored, found: Found) -> Reduced:
    by_annotation = zip(*found["videos"].values(), strict=True)
    annotations = (dict(zip(found["videos"], events, strict=True)) for events in by_annotation)
    return as_data("EventReferences", *annotations, durations=found["durations"])


def _from_arguments(stored: Stored, _: Found) -> Reduced:
    return as_data(stored.name, *plain(real(stored.arguments)))


def _from_attributes(stored: Stored, found: Found) -> Reduced:
    return as_data(stored.name, **found)


_SCALARS = ("needs_references", "needs_videos", "higher_is_better", "takes_tokens", "is_reward", "withholds")
_DATA: dict[str, Callable[[Stored, Found], Reduced]] = {
    **dict.fromkeys(("ClipReferences", "DocumentFrequencies", "Event", "Segment", "VideoSegment"), _from_arguments),
    **dict.fromkeys(("HumanJudgments", "Preference", "RatedCaption", "Report", "Statistics"), _from_attributes),
    "CaptionCleaner": lambda _, found: as_data("CaptionCleaner", **found["options"]),
    "Cleaning": lambda _, found: as_data("Cleaning", found["function"] or True),
    "EventReferences": _event_references,
    "References": lambda _, found: as_data("References", found["clips"], found["segments"]),
    "shared_tokenizer": lambda stored, _: as_data("Tokenizer", *stored.arguments),
}
