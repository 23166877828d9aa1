"""Small files of word vectors."""

import re
from importlib.util import find_spec

import numpy as np

from tests.support.requirements import lacking
from tests.support.samples import ACTIONS, PLACES, SUBJECTS
from tests.support.saved import Saved

TOY = {"cat": (1, 0), "kitten": (0.8, 0.6), "dog": (0, 1), "ball": (-0.6, 0.8)}


def write_glove(path, vectors):
    lines = (" ".join([word, *map(str, vector)]) + "\n" for word, vector in vectors.items())
    path.write_text("".join(lines), encoding="utf-8")
    return path


def seeded_vectors(words, dimensions=8):
    matrix = np.random.default_rng(0).normal(0.2, 1, (len(words), dimensions)).astype(np.float32)
    return dict(zip(words, matrix, strict=True))


def keyed_vectors(vectors):
    from gensim.models import KeyedVectors

    matrix = np.array(list(vectors.values()), dtype=np.float32)
    keyed = KeyedVectors(matrix.shape[1])
    keyed.add_vectors(list(vectors), matrix)
    return keyed


def require_spacy_vectors():
    if find_spec("en_core_web_md") is None:
        lacking("spaCy's vectors: python -m spacy download en_core_web_md")


def _save_vectors_of_samples(path):
    words = sorted(set(re.findall(r"\w+", " ".join(SUBJECTS + ACTIONS + PLACES).lower())))
    write_glove(path, seeded_vectors(words))


SAMPLE_VECTORS = Saved(_save_vectors_of_samples, "vectors.txt")
