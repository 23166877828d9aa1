"""The three protocols for timed events, written plainly over pycocoevalcap's tokenizer and scorers. Needs Java.

Predictions are ``{video: [(start, end, sentence), ...]}``, and ``files`` is a list of such mappings. Each function
returns the corpus scores under our keys.
"""

import random
import re
import string
from collections import Counter
from statistics import fmean

from tests.support.oracle_counting import oracle_scores
from tests.support.oracle_tokenizer import oracle_tokenize

CAPTION_KEYS = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider_d")


def tiou(one, other):
    overlap = max(0, min(one[1], other[1]) - max(one[0], other[0]))
    span = max(one[1], other[1]) - min(one[0], other[0])
    return overlap / (min(span, one[1] - one[0] + other[1] - other[0]) + 1e-8)


def harmonic_mean(precision, recall):
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def tokenize_all(*mappings):
    sentences = sorted({event[2] for mapping in mappings for events in mapping.values() for event in events})
    in_ascii = ["".join(letter if letter.isascii() else " " for letter in sentence) for sentence in sentences]
    return dict(zip(sentences, oracle_tokenize(in_ascii), strict=True))


def run_meteor(jar, captions, references):
    return jar.compute_score(dict(enumerate(references)), {number: [text] for number, text in enumerate(captions)})


def caption_scores(jar, captions, references):
    scores = {key: corpus for key, (corpus, _) in oracle_scores(captions, references).items()}
    return scores | {"meteor": run_meteor(jar, captions, references)[0]}


def plain_dense(jar, predictions, files, thresholds=(0.3, 0.5, 0.7, 0.9), max_events=1000):
    tokens, generator = tokenize_all(predictions, *files), random.Random(0)
    rows = []
    for threshold in thresholds:
        for video in {video: None for file in files for video in file}:
            predicted = predictions.get(video, [])[:max_events]
            annotations = [file[video] for file in files if video in file]
            if not predicted:
                rows.append(dict.fromkeys((*CAPTION_KEYS, "precision", "recall"), 0.0))
                continue
            captions, references = [], []
            for guess in predicted:
                partners = [tokens[true[2]] for one in annotations for true in one if tiou(guess, true) >= threshold]
                nonsense = "".join(generator.choices(string.ascii_lowercase, k=generator.randint(10, 20)))
                for partner in partners or [nonsense]:
                    captions.append(tokens[guess[2]])
                    references.append([partner])
            hits = [[[tiou(guess, true) > threshold for true in one] for guess in predicted] for one in annotations]
            precision = max(fmean(map(any, table)) for table in hits)
            recall = max(fmean(map(any, zip(*table, strict=True))) for table in hits)
            rows.append(caption_scores(jar, captions, references) | {"precision": precision, "recall": recall})
    scores = {f"dense_{key}": fmean(row[key] for row in rows) for key in rows[0]}
    return scores | {"dense_f1": harmonic_mean(scores["dense_precision"], scores["dense_recall"])}


def plain_soda(jar, predictions, files, annotations="merged"):
    tokens = tokenize_all(predictions, *files)

    def by_start(events):
        return sorted(events, key=lambda event: event[0])

    def story(truth, predicted):
        # A pair that does not overlap weighs nothing, whatever its words.
        pairs = [(true, guess) for true in truth for guess in predicted if tiou(true, guess) > 0]
        candidates, references = [tokens[true[2]] for true, _ in pairs], [[tokens[guess[2]]] for _, guess in pairs]
        meteor = dict(zip(pairs, run_meteor(jar, candidates, references)[1], strict=True)) if pairs else {}
        table = [[0.0] * (len(predicted) + 1) for _ in range(len(truth) + 1)]
        for row, true in enumerate(truth):
            for column, guess in enumerate(predicted):
                matched = table[row][column] + tiou(true, guess) * meteor.get((true, guess), 0.0)
                table[row + 1][column + 1] = max(table[row][column + 1], table[row + 1][column], matched)
        precision, recall = table[-1][-1] / max(1, len(predicted)), table[-1][-1] / len(truth)
        return harmonic_mean(precision, recall), precision, recall

    rows = []
    for video, predicted in predictions.items():
        truths = [file[video] for file in files if video in file]
        if truths:
            truths = [by_start(event for one in truths for event in one)] if annotations == "merged" else truths
            rows.append(max((story(truth, by_start(predicted)) for truth in truths), key=lambda scores: scores[0]))
    return dict(zip(("soda_c", "soda_c_precision", "soda_c_recall"), map(fmean, zip(*rows, strict=True)), strict=True))


def plain_paragraph(jar, predictions, files):
    def words(text):
        return re.sub("[^A-Za-z]", " ", text).lower().split()

    def paragraph(events):
        return " ".join(word for event in events for word in words(event[2]))

    def repetition(events):
        sentences = [words(event[2]) for event in events]
        counts = Counter(tuple(one[start : start + 4]) for one in sentences for start in range(len(one) - 3))
        return sum(count - 1 for count in counts.values()) / max(1, counts.total())

    videos = list({video: None for file in files for video in file})
    captions = [paragraph(predictions.get(video, [])) for video in videos]
    references = [[paragraph(file[video]) for file in files if video in file] for video in videos]
    scores = caption_scores(jar, captions, references)
    scores["repetition_4"] = fmean(repetition(predictions[video]) for video in videos if predictions.get(video))
    return {f"paragraph_{key}": score for key, score in scores.items()}
