"""WMD on a slice of MSR-VTT test, beside gensim: python -m benchmarks.wmd

Both read one word2vec file, which holds spaCy's 300-dimensional vectors of the slice's words. We get raw captions in
batches of 64, as under the callback. gensim gets them tokenized and without stop words, and that is not timed.
"""

import math
import tempfile
from pathlib import Path

from gensim.models import KeyedVectors

from benchmarks.timing import data_folder, median_seconds, print_header, print_row, seconds
from capmetrics_lightning import WMD, References, ptb_tokenize
from capmetrics_lightning.text.lexicon.stop_words import STOP_WORDS
from capmetrics_lightning.text.lexicon.word_vectors.shared import DEFAULT_VECTORS, WordVectors
from capmetrics_lightning.text.tokenizers.choice import shared_tokenizer
from tests.support.datasets import msrvtt_test
from tests.support.word_vectors import keyed_vectors

CLIPS = 500
BATCH_SIZE = 64


def content_words(texts: list[str]) -> list[list[str]]:
    return [[word for word in text.split() if word not in STOP_WORDS] for text in ptb_tokenize(texts)]


def write_vectors(path: Path, words: list[str]) -> None:
    found = zip(words, WordVectors.open(DEFAULT_VECTORS).find(words), strict=True)
    known = {word: vector for word, vector in found if vector is not None}
    keyed_vectors(known).save_word2vec_format(str(path), binary=True)


def main(path: Path) -> None:
    predictions, all_references = msrvtt_test(data_folder())
    ids, references = list(predictions)[:CLIPS], References(all_references)
    clips = {name: content_words([predictions[name], *references[name]]) for name in ids}
    write_vectors(path, sorted({word for clip in clips.values() for text in clip for word in text}))
    keyed, metric = KeyedVectors.load_word2vec_format(str(path), binary=True), WMD(path)
    ours, theirs = {}, {}

    def our_pass() -> None:
        # Each epoch brings new captions, so none may be found tokenized.
        shared_tokenizer("ptb").cache.clear()
        metric.reset()
        for start in range(0, len(ids), BATCH_SIZE):
            batch = ids[start : start + BATCH_SIZE]
            metric.update([predictions[name] for name in batch], references, ids=batch)
        ours.update(metric.report().samples["wmd"])

    def their_pass() -> None:
        for name, (caption, *texts) in clips.items():
            theirs[name] = math.exp(-min(keyed.wmdistance(caption, text) for text in texts))

    # Imports and compilation are not timed.
    keyed.wmdistance(["man"], ["woman"])
    metric.score(["man"], [["woman"]])
    peer, first, later = seconds(their_pass), seconds(our_pass), median_seconds(our_pass, 5)
    # gensim scales its vectors in float32.
    difference = max(abs(ours[name] - theirs[name]) for name in ids)
    assert difference < 1e-6, f"The scores differ by up to {difference}."
    print_header("gensim")
    print_row(f"WMD, {CLIPS} clips with 20 references, first pass", peer, first)
    print_row("A later pass", peer, later)
    print(f"\nThe scores differ by at most {difference:.1e}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main(Path(folder, "vectors.bin"))
