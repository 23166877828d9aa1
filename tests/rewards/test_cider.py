import pickle
import random
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.cider.cider_scorer import CiderScorer

from capmetrics_lightning import CIDErD, CIDErDReward, DocumentFrequencies
from tests.metrics.lexical.test_frequencies import read_plainly
from tests.support.samples import make_samples, predictions_and_references

# A run of self-critical.pytorch: two samples of each image, then its greedy caption.
DOCUMENTS = {"x": [[1, 2, 3, 0], [1, 2, 4, 5, 0]], "y": [[6, 7, 8, 9, 2, 0], [6, 7, 0]], "z": [[1, 9, 0]]}
STORED = {1: [[1, 2, 3, 0, 0], [1, 2, 4, 5, 0]], 2: [[6, 7, 8, 9, 2], [6, 7, 0, 0, 0]]}
TOKENS = torch.tensor(
    [[[1, 2, 3, 0, 0], [1, 4, 0, 7, 7], [1, 2, 0, 0, 0]], [[6, 7, 8, 9, 2], [0, 0, 0, 0, 0], [6, 7, 0, 0, 0]]]
)
EXPECTED = [[5.553365953408598, 0.9757709062137278, 1.901152244534482], [6.3424647314905105, 0, 5.0924647314905105]]

PREDICTIONS, REFERENCES = predictions_and_references(make_samples())
IDS = list(REFERENCES)
CAPTIONS = [[PREDICTIONS[name], REFERENCES[name][0]] for name in IDS]


def close(expected):
    return [pytest.approx(row, abs=1e-12) for row in expected]


def as_text(row):
    return " ".join(map(str, row))


@pytest.fixture
def worked():
    return CIDErDReward.from_token_ids(STORED, 0, frequencies=CIDErDReward.from_token_ids(DOCUMENTS, 0).frequencies)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_worked_example(worked, device):
    rewards, diversity = worked(TOKENS.to(device), [1, 2]), worked.diversity(TOKENS[:, :2].to(device))
    assert (rewards.tolist(), rewards.device.type) == (close(EXPECTED), device)
    assert diversity.tolist() == pytest.approx([0.8974949095284267, 0], abs=1e-12)


@pytest.mark.parametrize("convert", [torch.Tensor.int, torch.Tensor.numpy, torch.Tensor.tolist])
def test_token_ids_in_other_forms(worked, convert):
    assert worked(convert(TOKENS), torch.tensor([1, 2])).tolist() == close(EXPECTED)


def test_a_table_of_decimal_words_serves_token_ids():
    texts = {name: list(map(as_text, rows)) for name, rows in DOCUMENTS.items()}
    table = DocumentFrequencies.build(texts, tokenizer="none")
    stored = {name: torch.tensor(rows) for name, rows in STORED.items()}
    assert CIDErDReward.from_token_ids(stored, 0, frequencies=table)(TOKENS, [1, 2]).tolist() == close(EXPECTED)


@pytest.mark.parametrize(
    ("start", "end", "pad"),
    [([], 0, None), ([101], 102, 0), ([50256], 50256, 50256), ([2, 0], 2, 1), ([], 1, -100)],
    ids=["zero for all", "bert", "gpt-2", "bart", "labels"],
)
@pytest.mark.parametrize("append_eos", [True, False])
@pytest.mark.parametrize("stored", ["bare", "wrapped"])
def test_any_tokenizers_special_ids_give_the_oracles_scores(start, end, pad, append_eos, stored):
    generator = random.Random(0)

    def words(shortest):
        return generator.choices([7, 8, 9, 10, 2**40], k=generator.randint(shortest, 6))

    def wrapped(row):
        return [*start, *row, end, *[end if pad is None else pad] * (7 - len(row))]

    references = {clip: [words(1) for _ in range(generator.randint(1, 4))] for clip in range(8)}
    samples = [[words(0) for _ in range(3)] for _ in references]
    given = references if stored == "bare" else {clip: list(map(wrapped, rows)) for clip, rows in references.items()}
    reward = CIDErDReward.from_token_ids(given, end, bos_id=start, pad_id=pad, append_eos=append_eos)
    rewards = reward(torch.tensor([list(map(wrapped, group)) for group in samples]), list(references))

    ending = ["END"] * append_eos
    gts = {clip: [as_text(row + ending) for row in rows] for clip, rows in references.items()}
    for column in range(3):
        res = {clip: [as_text(samples[clip][column] + ending)] for clip in references}
        assert rewards[:, column].tolist() == pytest.approx(Cider().compute_score(gts, res)[1], abs=1e-12)
    assert reward.signature["append_eos"] is append_eos


def test_a_sample_that_was_cut_off_gets_no_end_word():
    reward = CIDErDReward.from_token_ids({"a": [[1, 2, 3, 4]], "b": [[5]]}, eos_id=0, pad_id=-1)
    ended, cut_off, left_padded = reward([[[1, 2, 3, 4, 0], [1, 2, 3, 4], [-1, -1, 1, 2, 3, 4, 0]]], ["a"])[0].tolist()
    assert ended == left_padded == pytest.approx(10)
    assert cut_off < 9


def test_any_of_several_end_ids_ends_a_caption():
    reward = CIDErDReward.from_token_ids({"a": [[1, 2, 3, 9]], "b": [[5]]}, eos_id=[8, 9])
    assert reward(torch.tensor([[[1, 2, 3, 8, 5], [1, 2, 3, 9, 8]]]), ["a"]).tolist() == close([[10, 10]])


def test_rows_of_padding_are_not_references():
    references = {"a": torch.tensor([[4, 5, 6, 2], [1, 1, 1, 1]]), "b": torch.tensor([[7, 2, 1, 1], [8, 2, 1, 1]])}
    assert CIDErDReward.from_token_ids(references, 2, pad_id=1)([[[4, 5, 6, 2]]], ["a"]).tolist() == close([[10]])


def test_samples_that_start_with_the_end_id_get_a_warning():
    reward = CIDErDReward.from_token_ids({"a": [[0, 4, 2]], "b": [[0, 5, 2]]}, 2, bos_id=0)
    with pytest.warns(UserWarning, match=r"ends before its first word.*\[2, 0\] for BART"):
        reward(torch.tensor([[[2, 0, 4, 2]] * 2]), ["a"])


def test_text_equals_the_oracle_with_an_end_word_and_the_metric_without():
    gts = {name: [f"{text} END" for text in clip] for name, clip in REFERENCES.items()}
    expected = Cider().compute_score(gts, {name: [f"{PREDICTIONS[name]} END"] for name in IDS})[1]
    assert CIDErDReward(REFERENCES, tokenizer="none")(CAPTIONS, IDS)[:, 0].tolist() == pytest.approx(
        expected, abs=1e-12
    )
    metric = CIDErD().score([PREDICTIONS[name] for name in IDS], REFERENCES, ids=IDS)["cider_d"]
    assert CIDErDReward(REFERENCES, append_eos=False)(CAPTIONS, IDS)[:, 0].tolist() == pytest.approx(metric.tolist())


def test_the_end_word_makes_stopping_early_cost_more():
    references = {"a": ["a man plays with a dog"], "b": ["two cats sleep"]}
    with_end, without = (
        CIDErDReward(references, append_eos=append_eos)([["a man plays with a"]], ["a"]) for append_eos in (True, False)
    )
    assert with_end < without


def test_a_reward_does_not_depend_on_its_batch():
    reward = CIDErDReward(REFERENCES)
    alone = [[reward([[text]], [name]).item() for text in group] for name, group in zip(IDS, CAPTIONS, strict=True)]
    assert reward(CAPTIONS + CAPTIONS[:1], IDS + IDS[:1]).tolist() == close(alone + alone[:1])
    assert reward([], []).shape == (0, 0)


def test_ambient_modes_do_not_matter_and_the_result_can_weigh_gradients():
    with torch.inference_mode():
        reward = CIDErDReward.from_token_ids(DOCUMENTS, 0)
    expected = reward(TOKENS, ["x", "y"]).tolist()
    with torch.device("meta"), torch.autocast("cpu", dtype=torch.bfloat16):
        rewards = reward(TOKENS, ["x", "y"])
    weights = torch.ones(2, 3, requires_grad=True)
    (weights * rewards).sum().backward()
    assert rewards.tolist() == expected
    assert weights.grad.flatten().tolist() == pytest.approx(rewards.flatten().tolist())


def test_other_references_keep_the_idf_of_the_training_set():
    training = {"a": ["a man plays with a dog"], "b": ["two cats sleep"], "c": ["a man sleeps"]}
    reward, new, captions = CIDErDReward(training), {"d": ["a dog sleeps", "two dogs"]}, [["a dog", "a man sleeps"]]
    expected = CIDErDReward(new, frequencies=reward.frequencies)(captions, ["d"])
    assert reward.with_references(new)(captions, ["d"]).tolist() == expected.tolist()
    assert reward([["two cats sleep"]], ["b"]).item() == pytest.approx(10)


def test_diversity_runs_from_alike_to_disjoint():
    captions = [["a man runs"] * 3, ["a man runs", "the dog plays", "two cats sleep"], [""] * 3]
    reward = CIDErDReward(REFERENCES, append_eos=False)
    assert reward.diversity(captions).tolist() == pytest.approx([0, 1, 0], abs=1e-7)
    with pytest.raises(ValueError, match="at least two samples"):
        reward.diversity([["a"]])


def test_saving_and_pickling_keep_everything(tmp_path, worked):
    for reward, batch in ((worked, (TOKENS, [1, 2])), (CIDErDReward(REFERENCES, sigma=3), (CAPTIONS, IDS))):
        reward.save(tmp_path / "index.safetensors")
        for twin in (CIDErDReward.load(tmp_path / "index.safetensors"), pickle.loads(pickle.dumps(reward))):
            assert (twin(*batch).tolist(), twin.signature) == (reward(*batch).tolist(), reward.signature)


def test_a_file_of_version_1_gives_the_worked_example():
    reward = CIDErDReward.load(Path(__file__).with_name("cider-reward-v1.safetensors"))
    assert reward(TOKENS, [1, 2]).tolist() == close(EXPECTED)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mapped files")
def test_a_loaded_index_is_mapped_and_not_copied(tmp_path):
    path = tmp_path / "index.safetensors"
    CIDErDReward(REFERENCES).save(path)
    reward = CIDErDReward.load(path)
    address = reward.frequencies._arrays["keys"].ctypes.data
    ranges = [
        line.split()[0].split("-") for line in Path("/proc/self/maps").read_text().splitlines() if str(path) in line
    ]
    assert any(int(start, 16) <= address < int(end, 16) for start, end in ranges)


def test_a_tokenizer_of_the_users_is_needed_again_on_loading(tmp_path):
    reward = CIDErDReward(REFERENCES, tokenizer=str.split)
    reward.save(tmp_path / "index")
    assert CIDErDReward.load(tmp_path / "index", tokenizer=str.split)(CAPTIONS, IDS).equal(reward(CAPTIONS, IDS))
    for wrong in (None, "ptb"):
        with pytest.raises(ValueError, match=r"indexed with the tokenizer 'builtins\.str\.split'"):
            CIDErDReward.load(tmp_path / "index", tokenizer=wrong)


def test_a_pickle_keyed_by_ids_gives_the_oracles_scores(data):
    path = data / "cider_df/msvd_val_ciderdf.pkl"
    frequencies = read_plainly(path)["document_frequency"]
    # Its own frequent 4-grams make sentences that the table knows.
    phrases = [list(map(int, ngram)) for ngram in sorted(frequencies, key=frequencies.get) if len(ngram) == 4][-600:]
    references = {clip: [phrases[6 * clip + n] + phrases[clip] for n in range(5)] for clip in range(100)}
    samples = [[phrases[6 * clip + 5] + phrases[6 * clip]] for clip in range(100)]
    oracle = CiderScorer()
    for (sample,), rows in zip(samples, references.values(), strict=True):
        oracle += (as_text(sample), list(map(as_text, rows)))
    oracle.document_frequency = defaultdict(float, frequencies)
    table = DocumentFrequencies.from_pickle(path)
    reward = CIDErDReward.from_token_ids(references, eos_id=-1, frequencies=table, append_eos=False)
    assert reward(samples, list(references))[:, 0].tolist() == pytest.approx(oracle.compute_cider(), abs=1e-12)


def test_merely_ending_earns_nothing_from_a_table_without_the_end_word():
    reward = CIDErDReward(REFERENCES, frequencies=DocumentFrequencies.build(REFERENCES))
    assert reward([["", "zzz"]], list(REFERENCES)[:1]).tolist() == [[0, 0]]


def test_a_table_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="lack most words"):
        CIDErDReward.from_token_ids({"a": [list(range(1, 30))]}, 0, frequencies=DocumentFrequencies.build(REFERENCES))


@pytest.mark.parametrize(
    ("captions", "ids", "message"),
    [
        (TOKENS, [1, 5], r"no references for sample 1 \(id '5'\).*such as '1', '2'"),
        (TOKENS[:, 0], [1, 2], r"shape \[clips, samples, length\].*\[2, 5\].*tokens\[:, None\]"),
        (TOKENS.float(), [1, 2], "must be integers"),
        (TOKENS, [1, 1, 1, 2, 2, 2], "2 clips but 6 ids"),
        ([["a dog"]], [1], r"caption of sample 0 \(id '1'\) must be a list of token ids"),
    ],
)
def test_bad_token_ids(worked, captions, ids, message):
    with pytest.raises((TypeError, ValueError), match=message):
        worked(captions, ids)


@pytest.mark.parametrize(
    ("captions", "message"),
    [
        (["a dog", "a cat"], r"sample 0 \(id 'clip-0-é'\) must have a list of captions"),
        ([["a", "b"], ["c"]], r"same number of captions, but sample 1"),
        ([["a"], [None]], "captions of sample 1 .* must be strings"),
        (TOKENS, "takes text and got a tensor"),
    ],
)
def test_bad_text(captions, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CIDErDReward(REFERENCES)(captions, IDS[:2])


@pytest.mark.parametrize(
    ("references", "eos_id", "message"),
    [
        ({"a": [[1]], "b": []}, 0, "no references for clip 'b'"),
        ({"a": [[1]], "b": [1, 2]}, 0, "reference of clip 'b' must be a list of token ids"),
        ({"a": [[1]], "b": ["a dog"]}, 0, "reference of clip 'b' must be a list of token ids"),
        ({"a": [[1]]}, 0, "every reward would be 0"),
        ({}, 0, "every reward would be 0"),
        (DOCUMENTS, None, "eos_id must be a token id"),
        ({"a": [[0, 1, 0]], "b": [[0, 2, 0]]}, 0, "clip 'a' end before their first word.*bos_id"),
    ],
)
def test_bad_references(references, eos_id, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CIDErDReward.from_token_ids(references, eos_id)
