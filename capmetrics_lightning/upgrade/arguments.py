"""The arguments of a constructor, from the attributes that release 0.1 stored."""

import inspect
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from capmetrics_lightning.upgrade.inert import Stored, real, tensor_values

Found = dict[str, Any]
Rule = Callable[[Found], Any]

# Helpers whose attributes count as their owner's, the nearest first.
_HELPERS = (
    *("plan", "publisher", "inputs", "scorer", "reader", "limits", "source", "frames", "images", "videos"),
    *("sampling", "words", "encoder", "style", "sentences", "shared", "place", "held"),
)
_CLIP_OPTIONS = ("num_frames", "fps", "by_sentence", "skip_unreadable")
_PASSED_ON = {"PACScore": (*_CLIP_OPTIONS, "middle", "prefix"), "VideoPACScore": (*_CLIP_OPTIONS, "idf")}
_REQUEST_FIELDS = ("model", "temperature", "max_tokens")


def is_ours(value: Any) -> bool:
    return isinstance(value, Stored) and value.module.startswith("capmetrics_lightning.")


def attributes(stored: Any) -> Found:
    """Return the attributes of a stored object without their underscores. A shared model has those of its source."""
    if isinstance(stored, Stored) and stored.name == "share":
        stored = stored.arguments[0]
    state = stored.state if isinstance(stored, Stored) and isinstance(stored.state, dict) else {}
    return {name.strip("_"): value for name, value in state.items()}


def with_helpers(stored: Any) -> Found:
    own = attributes(stored)
    return dict(ChainMap(own, *(with_helpers(own[name]) for name in _HELPERS if is_ours(own.get(name)))))


def arguments_of(stored: Stored, kind: Any) -> Found:
    """An argument is the attribute or setting of its name, unless a rule says where else it went."""
    found, arguments = attributes(stored).get("settings", {}) | with_helpers(stored), {}
    names = [*inspect.signature(kind.__init__).parameters, *_PASSED_ON.get(stored.name, ())]
    for name in [*names, "name"] if "state_types" in found else names:
        rule = _RULES.get(f"{stored.name}.{name}") or _RULES.get(name) or _at(name)
        # What is not found came later, or does not apply to these settings. It keeps its default.
        with suppress(KeyError):
            arguments[name] = real(rule(found))
    return arguments


def _at(*path: str) -> Rule:
    """Return a rule that follows attributes and keys. Where one is None, so is the argument."""

    def rule(value: Any) -> Any:
        for step in path:
            value = None if value is None else (value if isinstance(value, dict) else with_helpers(value))[step]
        return value

    return rule


def _default(_: Found) -> Any:
    raise KeyError


def _encoder(found: Found, *kinds: str) -> Any:
    return found["encoder"] if getattr(found.get("encoder"), "name", "") in kinds else None


def _model(found: Found) -> Any:
    """A public encoder is upgraded in its turn. The others are made by their metric, from the model's name."""
    if _encoder(found, "TextEncoder", "SentenceEncoder"):
        return found["location"]
    return _encoder(found, "CLIPEncoder", "JointEncoder", "ResNetEncoder") or found["clip"]


def _clip_model(found: Found) -> Any:
    if "model" in found:
        return found["model"]
    return found["name"] if found["path"] is None else f"{found['name']}:{real(found['path'])}".removeprefix(":")


def _backbone(found: Found) -> Any:
    """It is an option only beside features or a model of the user's."""
    is_users = "find" in found or "table" in found or ("clip" not in found and found["location"] is None)
    return found["backbone"] if is_users else None


def _table(table: Any) -> Any:
    return attributes(table)["source"]


def _words(found: Found) -> Any:
    is_method = getattr(found["find"], "name", "") == "getattr" and is_ours(found["find"].arguments[0])
    return _table(found["find"].arguments[0]) if is_method else found["find"]


def _data_dir(found: Found) -> Any:
    files = found["wordnet"] if "wordnet" in found else found["data"]
    return files and attributes((files.arguments if is_ours(files) else files)[0])["data_dir"]


def _frequencies(found: Found) -> Any:
    label = found["settings"]["frequencies"]
    return found["frequencies"] if label.startswith("table") else label


def _synonyms(found: Found) -> dict[str, list[str]]:
    by_class: dict[str, list[str]] = {}
    for phrase, name in attributes(found["mentions"])["classes"].items():
        by_class.setdefault(name, []).append(" ".join(phrase))
    return {name: phrases for name, phrases in by_class.items() if name}


def _covariance(found: Found) -> Any:
    factor = None if found["factor"] is None else tensor_values(found["factor"])
    return found["covariance"] if factor is None else factor @ factor.T


def _prompts(found: Found) -> Any:
    prompts = attributes(found["prompts"])
    return None if prompts["signature"].startswith("own") else prompts["templates"]


def _judges_name(found: Found) -> Any:
    signature, origin = found["identity"]
    return None if origin else signature.get("judge_name", signature["judge"])


def _decode(found: Found) -> Any:
    decode = found["decoder"] if "decoder" in found else found["decode"]
    return attributes(decode)["tokenizer"] if is_ours(decode) else decode


def _trl_reward(found: Found) -> Any:
    """An adapter asks for no ids if it was given a bare metric."""
    is_bare = found["reward"].name == "MetricReward" and not (
        found.get("needs_ids", True) or found["references_column"]
    )
    return attributes(found["reward"])["metric"] if is_bare else found["reward"]


def _periods(found: Found) -> dict[str, int]:
    return {attributes(metric)["name"]: period for metric, period in attributes(found["schedule"])["periods"]}


def _of_scorers(found: Found) -> list[Found]:
    return list(map(with_helpers, dict.fromkeys(found["scorers"].values())))


def _for_each(kinds: str, option: str, rule: Rule) -> dict[str, Rule]:
    return {f"{kind}.{option}": rule for kind in kinds.split()}


_RULES: dict[str, Rule] = {
    **dict.fromkeys(("settings", "identity", "weights", "normalization"), _default),
    # Metrics.
    "tokenizer": lambda found: found["tokenizer"].arguments[0],
    "frequencies": _frequencies,
    "data_dir": _data_dir,
    "with_references": lambda found: found["with_references" if "with_references" in found else "needs_references"],
    "NovelCaptions.training": _at("known"),
    "DanglingEndings.words": lambda found: sorted(found["words"]),
    "FunctionMetric.name": lambda found: found["name"] if found["prefix"] or not found["keys"] else None,
    "model": _model,
    "checkpoint": _model,
    "entailment_model": _at("judge", "location"),
    "style_model": _at("style", "location"),
    "grammar_model": _at("grammar", "location"),
    "text_model": lambda found: with_helpers(found["sentences"])["location"],
    "speech_model": _at("frame_source", "speech", "location"),
    "transcripts": _at("given", "source"),
    "detector": lambda found: _encoder(found, "Detector") or with_helpers(found["encoder"])["detector"],
    "features": lambda found: _table(found.get("table") or found["features"]),
    "words": _words,
    "backbone": _backbone,
    "covariance": _covariance,
    "vectors": lambda found: found["options"]["vectors"] if "options" in found else _table(found["vectors"]),
    "stop_words": lambda found: None if found["settings"]["stop_words"] == "nltk" else sorted(found["stop_words"]),
    "parser": _at("parser", "function"),
    "SPICE.model": _at("parser", "model"),
    "SPICE.synonyms": lambda found: found["wordnet"] is not None,
    "CHAIR.synonyms": _synonyms,
    # The weights of a fixed corpus come back as state.
    "idf": lambda found: {"references": "corpus", "words": "words", "uniform": "uniform"}[found["idf"]],
    "rescale": lambda found: any(found["baseline"]) and found["baseline"],
    "num_frames": lambda found: "middle" if found["middle"] else found["num_frames"],
    **_for_each("CLIPScore RefCLIPScore SigLIPScore PACScore", "num_frames", _at("num_frames")),
    "by_sentence": lambda found: found["by_sentence"] or _default(found),
    "prompts": _prompts,
    "AutoDQ.events": _at("events", "clips"),
    "VDCScore.questions": _at("questions", "clips"),
    "RubricScore.scale": lambda found: (found["lowest"], found["highest"]),
    "RubricScore.num_frames": lambda found: found["num_frames"] or 1,
    # Encoders and the judge.
    "CLIPEncoder.model": _clip_model,
    "CLIPEncoder.tokenizer": _at("tokenizer"),
    "CLIPEncoder.normalization": _at("normalization"),
    **_for_each("Detector JointEncoder ResNetEncoder", "model", lambda found: found["location"] or found["model"]),
    "cache_dir": lambda found: found.get("cache_dir") or _at("folder", "folder")(found),
    "Judge.model": lambda found: found.get("function") or found["body"]["model"],
    "Judge.name": _judges_name,
    "Judge.cache": lambda found: found["cache"] is not None,
    "Judge.cache_dir": _at("cache", "folder"),
    "api_key_env": _at("variable"),
    "temperature": lambda found: found["body"].get("temperature"),
    "max_tokens": lambda found: found["body"].get("max_tokens"),
    "request_options": lambda found: {key: value for key, value in found["body"].items() if key not in _REQUEST_FIELDS},
    # Rewards and callbacks.
    "MetricReward.references": lambda found: found["references"] or {},
    "MetricReward.key": _at("name"),
    "RewardMix.weights": _at("weights"),
    "TRLReward.reward": _trl_reward,
    **{name: _at("signature", name) for name in ("answer_tag", "reasoning_tag", "prompt_opens")},
    # Nothing was cleaned by default, and a stored False cannot be told from that.
    "clean": lambda found: attributes(found["cleaning"])["function"] or True,
    "decode": _decode,
    "CaptionEvaluator.references": _at("references", "val"),
    "test_references": _at("references", "test"),
    "every_n_epochs": _periods,
    "dataset": _at("datasets"),
    "LmmsEvalHooks.metrics": lambda found: [scorer["metrics"][0] for scorer in _of_scorers(found)],
    "LmmsEvalHooks.videos": lambda found: _of_scorers(found)[0]["videos"],
    "LmmsEvalHooks.clean": lambda found: _RULES["clean"](_of_scorers(found)[0]),
}
