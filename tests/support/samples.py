"""Seeded captions that overlap enough to give every metric something to find."""

import random

import numpy as np

from capmetrics_lightning.data.events import Event

SUBJECTS = ["a man", "A woman", "the dog", "two cats", "a child's robot", "someone at the café", "people"]
ACTIONS = ["is running", "runs", "is slicing bread", "cuts a loaf", "plays the guitar", "isn't talking", "rides a bike"]
PLACES = ["", "", "in a kitchen", "on the grass", "on a black-and-white stage", "(outdoors)", "with 3 1/2 friends"]
GAMED = "a man is running and a man is running with a"
SPECIAL_CAPTIONS = {2: "", 5: GAMED, 8: GAMED.capitalize()}


def sentence(generator, subject):
    words = [subject, generator.choice(ACTIONS), generator.choice(PLACES)]
    return " ".join(filter(None, words)) + generator.choice(["", ".", "!"])


def video(seed, number):
    """Return uint8 ``[3, 3, 20, 28]``: three frames of coloured blocks."""
    blocks = np.random.default_rng([seed, number]).integers(0, 256, (3, 3, 2, 2), dtype=np.uint8)
    return blocks.repeat(10, axis=2).repeat(14, axis=3)


def said_in(clip):
    return "" if str(clip).endswith(("3-é", "4-é", "9-é")) else "Look at the dog on the grass. Now we slice the bread."


def make_samples(count=11, seed=0):
    """Return dicts with ``ids``, ``captions``, ``videos`` and one to five ``references``."""
    generator = random.Random(seed)
    samples = []
    for number in range(count):
        subjects = generator.sample(SUBJECTS, 2)
        references = [sentence(generator, generator.choice(subjects)) for _ in range(generator.randint(1, 5))]
        caption = SPECIAL_CAPTIONS.get(number, sentence(generator, subjects[0]))
        texts = {"ids": f"clip-{number}-é", "captions": caption, "references": references}
        samples.append({**texts, "videos": video(seed, number)})
    return samples


def story(texts):
    """Return events one after another, whose times depend on the texts alone."""
    generator = random.Random(repr(texts).encode("ascii", "backslashreplace"))
    return [
        Event(10 * number + generator.uniform(0, 3), 10 * number + generator.uniform(7, 14), text)
        for number, text in enumerate(texts)
    ]


def as_events(sample):
    """Return the sample as a video: up to three predicted events, the latest first, and one or two annotations."""
    caption, references = sample["captions"], sample["references"]
    generator = random.Random(ascii(caption))
    further = [generator.choice([caption, sentence(generator, "a man")]) for _ in range(len(caption) % 3)]
    predicted = story([caption, *further] if caption.strip() else [caption] if caption else [])
    annotations = [story(texts) for texts in (references[::2], references[1::2]) if texts]
    return {**sample, "captions": predicted[::-1], "references": annotations}


def arguments(samples, metric=None):
    """Return the keyword arguments of ``update`` for these samples, as events if the metric or class takes those."""
    if getattr(metric, "takes_events", False):
        samples = list(map(as_events, samples))
    fields = {"preds": "captions", "target": "references", "ids": "ids", "videos": "videos"}
    return {argument: [sample[field] for sample in samples] for argument, field in fields.items()}


def feed(metric, samples, batch_size=4):
    for start in range(0, len(samples), batch_size):
        metric.update(**arguments(samples[start : start + batch_size], metric))
    return metric


def predictions_and_references(samples):
    return (
        {sample["ids"]: sample["captions"] for sample in samples},
        {sample["ids"]: sample["references"] for sample in samples},
    )
