import random
from fractions import Fraction
from itertools import combinations
from types import SimpleNamespace

import pytest
from nltk.stem.porter import PorterStemmer
from nltk.translate.meteor_score import single_meteor_score

from capmetrics_lightning import METEOR2005
from tests.support.tiny_meteor import load_wordnet, write_meteor_folder

PORTER = PorterStemmer(PorterStemmer.MARTIN_EXTENSIONS)


def score(candidate, *references, **options):
    return METEOR2005(**options).score([candidate], [list(references)])["meteor_2005"].item()


def formula(matches, candidate_words, reference_words, chunks):
    if not matches:
        return 0
    precision, recall = Fraction(matches, candidate_words), Fraction(matches, reference_words)
    return 10 * precision * recall / (recall + 9 * precision) * (1 - Fraction(chunks, matches) ** 3 / 2)


@pytest.mark.parametrize(
    ("candidate", "reference", "counts"),
    [
        ("the president spoke to the audience", "the president then spoke to the audience", (6, 6, 7, 2)),
        ("the cat sat on the mat", "the cat sat on the mat", (6, 6, 6, 1)),
        pytest.param("on the mat sat the cat", "the cat sat on the mat", (6, 6, 6, 6), id="crossings before chunks"),
        pytest.param("a dog", "a cat and a dog", (2, 2, 5, 1), id="then chunks"),
        pytest.param("computers", "computer", (1, 1, 1, 1), id="stem"),
        pytest.param("a red automobile", "a red car", (3, 3, 3, 1), id="synonym"),
        pytest.param("two dogs", "two dog dogs", (2, 2, 3, 2), id="exact before stem"),
        ("zebra", "piano", (0, 1, 1, 0)),
        ("", "piano", (0, 0, 1, 0)),
    ],
)
def test_by_hand(candidate, reference, counts):
    assert score(candidate, reference) == pytest.approx(float(formula(*counts)))


def test_the_corpus_pools_the_best_references():
    meteor = METEOR2005()
    meteor.update(["a dog runs", "zebra"], [["a piano", "a dog never runs"], ["one two three", "one"]])
    assert meteor.compute().item() == pytest.approx(float(formula(3, 3 + 1, 4 + 3, 2)))


def test_a_named_folder_needs_no_paraphrases(tmp_path):
    (write_meteor_folder(tmp_path) / "data/paraphrase-en.gz").unlink()
    assert score("couches car", "sofa automobile", data_dir=tmp_path) == pytest.approx(float(formula(1, 2, 2, 1)))
    assert METEOR2005(data_dir=tmp_path).settings["data"].startswith("custom")
    assert METEOR2005().settings["data"] == "official"


def test_a_search_cut_short_is_reported_and_still_matches_all_it_can():
    rng = random.Random(0)
    candidate, reference = rng.choices("bcdf", k=500), rng.choices("bcdf", k=60)
    with pytest.warns(UserWarning, match="approximate"):
        report = METEOR2005().evaluate([" ".join(candidate), "b"], [[" ".join(reference)], ["b"]], ids=["long", "b"])
    assert list(report.details) == ["long"]
    assert report.statistics["meteor_2005"].rows["long"][:3] == [60, 500, 60]


def count_chunks(links):
    return sum((i - 1, j - 1) not in links for i, j in links)


def extensions(links, pairs):
    yield links
    for number, (i, j) in enumerate(pairs):
        if all(i != other_i and j != other_j for other_i, other_j in links):
            yield from extensions([*links, (i, j)], pairs[number + 1 :])


def brute_force(candidate, reference, synsets):
    def rank(links):
        crossings = sum((i - k) * (j - m) < 0 for (i, j), (k, m) in combinations(links, 2))
        return -len(links), crossings, count_chunks(links), sorted(links)

    links = []
    for senses in (lambda word: {word}, lambda word: {PORTER.stem(word)}, synsets):
        ours, theirs = list(map(senses, candidate)), list(map(senses, reference))
        pairs = [(i, j) for i, one in enumerate(ours) for j, other in enumerate(theirs) if one & other]
        links = min(extensions(links, pairs), key=rank)
    return [len(links), len(candidate), len(reference), count_chunks(links)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        pytest.param("a the dog dogs ride rides car", "a the dog dogs riding automobile", id="repeats"),
        pytest.param("go run work make take get a", "operate function move do bring lead become a", id="synonyms"),
    ],
)
def test_against_brute_force(ours, theirs):
    rng, synsets = random.Random(0), load_wordnet().synsets
    candidates = [rng.choices(ours.split(), k=rng.randint(1, 7)) for _ in range(400)]
    references = [[rng.choices(theirs.split(), k=rng.randint(1, 7)) for _ in range(2)] for _ in candidates]
    report = METEOR2005().evaluate(
        list(map(" ".join, candidates)), [list(map(" ".join, group)) for group in references], ids=list(range(400))
    )
    assert not report.details
    for number, (candidate, group) in enumerate(zip(candidates, references, strict=True)):
        expected = max((brute_force(candidate, words, synsets) for words in group), key=lambda row: formula(*row))
        assert report.statistics["meteor_2005"].rows[str(number)] == expected, (candidate, group)


def test_against_nltk_where_the_alignment_is_unambiguous():
    # NLTK looks up the stems as synonyms, so these synonyms are their own stems.
    synonyms = [("sofa", "couch"), ("car", "auto")]
    meanings = [*synonyms, ("jumps", "jumping"), ("zebra", "zebras"), ("the",), ("piano",), ("red",), ("on",)]

    def synsets(word):
        lemmas = [SimpleNamespace(name=name.__str__) for pair in synonyms if word in pair for name in pair]
        return [SimpleNamespace(lemmas=lambda: lemmas)]

    rng = random.Random(0)
    for _ in range(200):
        candidate, reference = (
            [rng.choice(forms) for forms in rng.sample(meanings, rng.randint(1, 8))] for _ in range(2)
        )
        expected = single_meteor_score(reference, candidate, wordnet=SimpleNamespace(synsets=synsets))
        assert score(" ".join(candidate), " ".join(reference)) == pytest.approx(expected, abs=1e-12)
