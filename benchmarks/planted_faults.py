"""What error profiles make of planted faults: python -m benchmarks.planted_faults

It prints the table of docs/errors.md.
"""

import json
import random
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.timing import data_folder
from capmetrics_lightning import DetailScore, Fidelity, error_profile
from capmetrics_lightning.text.corruptions.faults import FAULTS
from capmetrics_lightning.text.parsing.claims.reading import parse
from capmetrics_lightning.text.parsing.scene_graphs import pipeline

CAPTIONS = 50
EXPECTED = {
    "changed_color": ("contradicted", "colour"),
    "changed_count": ("contradicted", "count"),
    "swapped_roles": ("contradicted", "role"),
    "replaced_object": ("unsupported", "object"),
}


def planted(data: Path, fault: str, *, as_paragraphs: bool) -> Iterator[tuple[str, list[str]]]:
    """Yield a caption with one fault and its references, for each clip that has a sentence for it."""
    if as_paragraphs:
        videos = sorted(json.loads((data / "activitynet/val_1.json").read_bytes()).items())
        clips = [video["sentences"] for _, video in videos]
    else:
        clips = [list(texts.values()) for texts in json.loads((data / "msrvtt/sgn_val.json").read_bytes()).values()]
    parser, draws = (pipeline.DEFAULT_MODEL, pipeline.installed_version(pipeline.DEFAULT_MODEL)), random.Random(0)
    for clip in clips:
        texts = [" ".join(words) for text in clip if (words := re.findall(r"[a-z0-9]+", text.lower()))]
        for at, text in enumerate(texts):
            if wrong := FAULTS[fault](parse(text, *parser), texts, draws):
                paragraph = ". ".join([*texts[:at], wrong, *texts[at + 1 :]])
                yield (paragraph, [". ".join(texts)]) if as_paragraphs else (wrong, texts)
                break


def main() -> None:
    print("| Fault | Metric | Found as | Errors | The next kind, contradicted or unsupported |\n|---|---|---|---:|---|")
    for metric in (DetailScore(), Fidelity()):
        for fault, (verdict, kind) in EXPECTED.items():
            pairs = list(islice(planted(data_folder(), fault, as_paragraphs=metric.name == "detail"), CAPTIONS))
            profile = error_profile(metric.evaluate([one for one, _ in pairs], [texts for _, texts in pairs]))
            found = profile.commonest("contradicted", "unsupported")
            other = next((f"{error[1]}, {rate:.2f}" for error, rate in found if error[1] != kind), "none")
            rate, name = profile.by_verdict[verdict][kind], fault.replace("_", " ").replace("color", "colour")
            print(f"| {name} | `{metric.name}` | {verdict} {kind} | {rate:.2f} | {other} |")


if __name__ == "__main__":
    main()
