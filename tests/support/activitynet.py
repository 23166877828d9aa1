"""BMT's predictions and ActivityNet's validation files, as ``{video: [(start, end, sentence), ...]}``."""

import random
from itertools import islice

from tests.support.datasets import read_json


def activitynet_events(data, videos=None):
    """Return the predictions and both reference files, for all videos or for the first few."""
    files = [
        {
            video: [(*times, text) for times, text in zip(entry["timestamps"], entry["sentences"], strict=True)]
            for video, entry in read_json(data / f"activitynet/val_{number}.json").items()
        }
        for number in (1, 2)
    ]
    results = read_json(data / "activitynet/bmt_results_val_1_e26.json")["results"]
    predictions = {video: [(*one["timestamp"], one["sentence"]) for one in events] for video, events in results.items()}
    kept = set(islice(files[0], videos))
    predictions, *files = ({video: one[video] for video in one if video in kept} for one in (predictions, *files))
    return predictions, files


def disturbed(predictions):
    """Drop a fifth of the events, and move each end of the others by about a fifth of their length."""
    generator = random.Random(0)

    def jittered(start, end, text):
        return (*(time + generator.gauss(0, 0.2 * (end - start)) for time in (start, end)), text)

    return {
        video: [jittered(*event) for event in events if generator.random() > 0.2]
        for video, events in predictions.items()
    }
