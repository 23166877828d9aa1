"""What a page says first: which system is best, and whether it beats a blind caption."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from capmetrics_lightning.analysis.floor import BlindBaselines
from capmetrics_lightning.analysis.outline import signature_differences
from capmetrics_lightning.analysis.results.significance import holm
from capmetrics_lightning.scoring.report import Report, lower_bleu_keys, main_keys

# Tests two runs on the headline. It gives NaN where there is no test.
PValue = Callable[[Report, Report], float]


def ranking(runs: Sequence[Report], key: str, is_higher_better: bool | None) -> list[int]:
    """Return the runs that have the score, the best first; or none, if the key does not rank."""
    scored = [number for number, run in enumerate(runs) if math.isfinite(run.corpus.get(key, math.nan))]
    if is_higher_better is None:
        return []
    return sorted(scored, key=lambda number: runs[number].corpus[key] * (-1 if is_higher_better else 1))


def which_is_best(
    runs: Sequence[Report],
    names: Sequence[str],
    headline: str,
    directions: Mapping[str, bool | None],
    p_value: PValue,
    level: float,
) -> str:
    """A key that cannot rank has None for its direction."""
    order = ranking(runs, headline, directions[headline])
    if len(order) < 2:
        return f"{headline} cannot say which system is best."
    best, *others = order
    if not all(_are_scored_alike(runs[best], runs[other], headline) for other in others):
        return f"{headline} cannot say which system is best, since their references or its settings differ."
    own, second = (runs[number].corpus[headline] for number in order[:2])
    if math.isclose(own, second):
        return f"{names[best]} and {names[others[0]]} tie in {headline}, at {own:.4f}."
    lead = f"{own:.4f} against {second:.4f} for {names[others[0]]}"
    tested = [p_value(runs[other], runs[best]) for other in others]
    if any(map(math.isnan, tested)):
        return f"{names[best]} leads in {headline}, with {lead}. The lead could not be tested."
    corrected = dict(zip(others, holm(tested), strict=True))
    if close := [f"{names[other]} (p = {p:.2g})" for other, p in corrected.items() if p > level]:
        verdict = f"{names[best]} leads in {headline}, with {lead}, but chance could explain its lead over "
        verdict += f"{_listed(close)}."
    else:
        verdict = f"{names[best]} is best by {headline}, with {lead} (p = {max(corrected.values()):.2g})."
    if unranked := [name for number, name in enumerate(names) if number not in order]:
        verdict += f" That leaves out {_listed(unranked)}, without a score in it."
    minor = lower_bleu_keys(runs[best])
    leads: dict[int, list[str]] = {}
    for key in (key for name, part in runs[best].statistics.items() for key in main_keys(name, part.keys)):
        first = next(iter(ranking(runs, key, directions[key])), best)
        if not math.isclose(runs[first].corpus[key], runs[best].corpus[key]) and key not in minor:
            leads.setdefault(first, []).append(key)
    return " ".join([verdict, *(f"{names[other]} leads in {_listed(keys)}." for other, keys in leads.items())])


def against_floor(
    run: Report,
    name: str,
    headline: str,
    is_higher_better: bool | None,
    blind: BlindBaselines | None,
    p_value: PValue,
    level: float,
) -> str:
    if blind is None:
        return "No floor was measured, so a caption that never saw the video may do as well."
    if is_higher_better is None or headline not in blind.floor or headline not in run.corpus:
        return f"{headline} has no floor here."
    floor, score, sign = blind.floor[headline], run.corpus[headline], 1 if is_higher_better else -1
    rival = next(one for one in blind.values() if one.corpus.get(headline) == floor)
    if not _are_scored_alike(run, rival, headline):
        return f"The floor says nothing of {name}, since its clips, references or settings are others."
    figures = f"its {headline} is {score:.4f}, and that of captions that never saw the video is {floor:.4f}"
    if not sign * (score - floor) > 1e-9:
        return f"{name} does not beat a blind caption: {figures}."
    if not (p := p_value(rival, run)) <= level:
        doubt = "that could not be tested" if math.isnan(p) else f"chance could explain it (p = {p:.2g})"
        return f"{name} is ahead of a blind caption, but {doubt}: {figures}."
    failed = [key for key in blind.not_above(run.corpus) if key not in lower_bleu_keys(run)]
    others = f" It does not beat one in {_listed(failed)}." if failed else ""
    return f"{name} beats a blind caption: {figures} (p = {p:.2g}).{others}"


def _are_scored_alike(first: Report, second: Report, key: str) -> bool:
    """The fingerprint of the references tells only where the clips are the same."""

    def terms(run: Report) -> dict[str, Any]:
        name = next(name for name, part in run.statistics.items() if key in part.keys)
        references = run.signature.get("references") if first.captions.keys() == second.captions.keys() else None
        return {"references": references, "metrics": {key: run.signature["metrics"][name]}}

    return bool(first.captions.keys() & second.captions.keys()) and not signature_differences(
        terms(first), terms(second)
    )


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
