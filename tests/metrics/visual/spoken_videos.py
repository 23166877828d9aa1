"""Real pictures with synthesised speech on unrelated topics. The topics and all labels are generated."""

import json
from pathlib import Path
from typing import NamedTuple

from capmetrics_lightning import read_frames
from tests.support.requirements import require_data
from tests.support.sounds import RATE, music, noise, speech, write_with_sound

TOPICS = [line.split("\t") for line in Path(__file__).with_name("spoken_topics.tsv").read_text().splitlines()]
TUNING, HELD_OUT = range(20), range(20, 50)
CLIPS = {
    "video7966.mp4": "A man slices a potato on a cutting board",
    "WTf5EgVY5uU_124_128.avi": "Someone stirs garlic and oil in a wok",
    "Bfyp0C02sko_000248_000258.mp4": "Pink and green eggs are fried in a pan",
    "j2Dhf-xFUxU_13_20.avi": "A knife cuts through a stack of tortillas",
    "video5344.mp4": "A very heavy man is shown with a large sandwich",
}
_VOICES = ("en-us", "en-gb", "en-us+f3")
_WORDINGS = ("{}. A voice {}.", "{} while someone {}.", "{}. The narrator {}.")


class Video(NamedTuple):
    path: Path
    shown: str
    topic: str
    spoken: str
    wording: str


def make_videos(folder, numbers):
    """Lay each topic over a picture of its own. Every fourth has music behind it, and every fourth noise."""
    data = require_data()
    coco = json.loads((data / "images/tiny_coco/captions_val2017.json").read_text())
    captions = {entry["image_id"]: entry["caption"].strip(" .\n") for entry in coco["annotations"]}
    pictures = [(data / f"images/tiny_coco/val2017/{image:012}.jpg", captions[image]) for image in sorted(captions)]
    for number, (name, caption) in zip((0, 10, 20, 30, 40), CLIPS.items(), strict=True):
        pictures[number] = data / "videos" / name, caption
    videos = []
    for number in numbers:
        (source, shown), (spoken, topic), path = pictures[number], TOPICS[number], folder / f"{number}.mp4"
        if not path.exists():
            sound = speech(spoken, _VOICES[number % 3])
            behind = {1: 0.3 * music(len(sound) / RATE + 1, number), 3: noise(len(sound) / RATE + 1, 0.01, number)}
            sound += behind[number % 4][: len(sound)] if number % 4 in behind else 0
            write_with_sound(path, sound, read_frames(source, 10).permute(0, 2, 3, 1).numpy())
        videos.append(Video(path, shown, topic, spoken, _WORDINGS[number // 3 % 3]))
    return videos
