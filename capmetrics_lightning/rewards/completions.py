"""What the adapters for RL frameworks share: from a flat list of completions to a number for each."""

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from statistics import fmean
from typing import Any

from capmetrics_lightning.data.batch import check_ids
from capmetrics_lightning.data.events import check_events, is_event
from capmetrics_lightning.data.events.video_references import video_references_of
from capmetrics_lightning.data.formats.fields import ROW_NUMBER_NAMES, Wanted, id_names, plain_name
from capmetrics_lightning.data.formats.loading import Loaded
from capmetrics_lightning.data.formats.records import Entry, value_entries
from capmetrics_lightning.data.formats.serialised import unpacked
from capmetrics_lightning.data.limits import cut_long_captions
from capmetrics_lightning.data.references import clip_references
from capmetrics_lightning.rewards.base import Reward
from capmetrics_lightning.rewards.metric_reward import as_reward, warn_of_cut_captions
from capmetrics_lightning.scoring.registry import MetricLike, make_metric
from capmetrics_lightning.support.ids import check_length, sample_name
from capmetrics_lightning.support.pickling import Restorable, State
from capmetrics_lightning.support.warning_types import CoverageWarning, warn, warns_once
from capmetrics_lightning.text.cleaning import Clean, Cleaning, as_cleaned

Parts = dict[str, list[float]]

_OTHER_ROLES = ("system", "developer", "user", "human", "tool", "function", "ipython", "observation")


class Adapter(Restorable):
    """What TRL's and verl's adapters share."""

    def __init__(self, reward: Reward | MetricLike, clean: Clean) -> None:
        if isinstance(reward, str) and ":" in reward:
            self._save_as(reward=(reward := make_metric(reward)))
        self._scorer = CompletionScorer(reward, clean)
        self.__name__ = self._scorer.reward.name
        self.counts = self._scorer.counts

    def _saved_state(self) -> State:
        return {"counts": self.counts}

    def _load_saved_state(self, state: State) -> None:
        self.counts.update(state.get("counts", {}))


class CompletionScorer:
    """Cleans and cuts completions, and scores each as a clip of its own: ranks may split a prompt's samples."""

    def __init__(self, reward: Reward | MetricLike, clean: Clean) -> None:
        self.reward = as_reward(reward, clean=clean)
        self._cleaning = Cleaning(clean, for_reward=True)
        self.counts = {"truncated": 0, "unscored": 0}
        own = {} if self.reward.takes_tokens else {"clean": "none", **self._cleaning.signature}
        self.signature = own | self.reward.signature if self._cleaning.is_default else self.reward.signature | own
        if callable(clean) and self.reward.takes_tokens:
            raise ValueError("clean= works on text, and this reward takes token ids. Use a reward for text.")

    @warns_once
    def __call__(self, samples: Sequence[Any], ids: Any, references: Any, videos: Any) -> Parts:
        """Return the ``"total"`` and a mix's parts, with NaN where there is no score.

        All arguments have one entry a sample. Only ``samples`` must be given.
        """
        names = _stand_in_ids(len(samples), references) if ids is None else check_ids(ids)
        check_length(len(names), "ids", list(samples), None)
        texts = list(samples) if self.reward.takes_tokens else self._captions(samples)
        parts: Parts = defaultdict(lambda: [math.nan] * len(texts))
        for positions, known in _split_by_references(names, references):
            reward = self.reward if known is None else self.reward.with_references(known)
            found = reward.parts_or_nan(
                [[texts[position]] for position in positions],
                [names[position] for position in positions],
                videos=None if videos is None else [videos[position] for position in positions],
            )
            for name, values in found.items():
                for position, value in zip(positions, values.flatten().tolist(), strict=True):
                    parts[name][position] = value
        if unscored := sum(map(math.isnan, parts["total"])):
            warn(
                CoverageWarning,
                f"The reward {self.reward.name} could not score {unscored} of {len(texts)} completions. The adapter's "
                "counts['unscored'] goes on counting them.",
                topic="unscored completions",
            )
            self.counts["unscored"] += unscored
        return dict(parts)

    def _captions(self, completions: Sequence[Any]) -> list[Any]:
        whole = list(map(_text, completions))
        captions, cut = cut_long_captions(self._cleaning(whole))
        if cut:
            self.counts["truncated"] += len(cut)
            warn_of_cut_captions(self.reward.name)
        # Marked as cleaned, they are not cleaned again by a reward that was left to its default.
        return [
            as_cleaned(caption, completion) if isinstance(caption, str) else caption
            for caption, completion in zip(captions, whole, strict=True)
        ]


def id_name(chosen: str, fields: Mapping[str, Any]) -> str:
    """Return the chosen field; or, in place of a missing ``id``, the one that a file's ids would be read from."""
    if chosen != "id" or fields.get(chosen) is not None:
        return chosen
    # "video" may hold frames, and "index" numbers the rows.
    names = [name for name, value in fields.items() if plain_name(name) not in ROW_NUMBER_NAMES and _holds_ids(value)]
    found = id_names(names)
    return found[0] if len(found) == 1 else chosen


def _holds_ids(value: Any) -> bool:
    return all(isinstance(one, str | Integral) for one in (value if isinstance(value, list) else [value]))


def fill_with_group_mean(rewards: list[float], groups: Sequence[Hashable]) -> list[float]:
    """Give a sample without a score the mean of its group's others. It stays NaN if none of them has one."""
    scored = defaultdict(list)
    for group, reward in zip(groups, rewards, strict=True):
        if not math.isnan(reward):
            scored[group].append(reward)
    return [
        fmean(scored[group]) if math.isnan(reward) and group in scored else reward
        for group, reward in zip(groups, rewards, strict=True)
    ]


def _stand_in_ids(count: int, references: Any) -> list[str]:
    """Name each sample for the first that has its references, so that a mix can tell which belong to one clip."""
    cells = list(range(count)) if references is None or len(references) != count else list(map(repr, references))
    first: dict[Hashable, int] = {}
    # Bare numbers might be found among the references or videos that a reward holds.
    return [f"completion {first.setdefault(cell, position)}" for position, cell in enumerate(cells)]


def _split_by_references(ids: list[str], references: Any) -> list[tuple[list[int], Mapping[str, Any] | None]]:
    """Split the samples so that an id has one set of references in each part: a clip may fill several rows."""
    if references is None:
        return [(list(range(len(ids))), None)] if ids else []
    check_length(len(references), "the references", ids, ids)
    rounds: list[tuple[list[int], Any]] = []
    for position, (name, cell) in enumerate(zip(ids, references, strict=True)):
        owner, content = sample_name(position, ids), references_in_cell(cell)
        if isinstance(content, list) and dict in map(type, content):
            # A list of events is read as a model's is.
            content = [_as_json(content)]
        clip: Any = _timed_entries(content, name, owner) or clip_references(content, owner)
        fitting = next((one for one in rounds if one[1].get(name, clip) == clip), None)
        if fitting is None:
            rounds.append(fitting := ([], {}))
        fitting[0].append(position)
        fitting[1][name] = clip
    return [(positions, _as_references(clips)) for positions, clips in rounds]


def _timed_entries(content: Any, name: str, owner: str) -> list[Entry]:
    """Read a cell of events, as triples or as ActivityNet gives those of one video."""
    if isinstance(content, list | tuple) and content and all(map(is_event, content)):
        return [Entry(name, "", event.caption, event[:2]) for event in check_events(content, owner)]
    if not isinstance(content, dict):
        return []
    entries = value_entries(json.loads(_as_json(content)), Wanted("references"), Entry(name, owner))
    return [entry._replace(place="") for entry in entries if entry.span]


def _as_json(cell: Any) -> str:
    """verl's cells hold arrays in place of lists."""
    return json.dumps(cell, ensure_ascii=False, default=lambda array: array.tolist())


def _as_references(clips: dict[str, list[Any]]) -> Mapping[str, Any]:
    if not any(isinstance(clip[0], Entry) for clip in clips.values()):
        return {name: list(clip) for name, clip in clips.items()}
    if lacking := [name for name, clip in clips.items() if not isinstance(clip[0], Entry)]:
        raise TypeError(f"The references of {lacking[0]!r} have no times, and others have. Give them to all.")
    entries = [entry for clip in clips.values() for entry in clip]
    return video_references_of([Loaded(None, "The column of references", entries)])


def references_in_cell(cell: Any) -> Any:
    """Return a data set's cell as a list: it may hold one caption, an array, or a list that was printed."""
    if not isinstance(cell, str):
        return cell.tolist() if hasattr(cell, "tolist") else cell
    content = unpacked(cell)
    return [cell] if isinstance(content, str) else content


def _text(completion: Any) -> Any:
    """Return the words of a plain completion, or of the model's last message. A tool call has none."""
    if completion is None:
        return ""
    if isinstance(completion, Mapping):
        if completion.get("role") in _OTHER_ROLES or completion.get("type") in ("reasoning", "thinking"):
            return ""
        return _text(completion.get("content") or completion.get("text") or "")
    if not (isinstance(completion, list | tuple) and all(isinstance(one, str | Mapping | None) for one in completion)):
        return completion
    if any(isinstance(one, Mapping) and ("role" in one or "content" in one) for one in completion):
        own = [one for one in completion if not (isinstance(one, Mapping) and one.get("role") in _OTHER_ROLES)]
        completion = own[-1:]
    return " ".join(text for text in map(_text, completion) if text and isinstance(text, str))
