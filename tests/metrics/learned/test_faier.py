import pytest
import torch
from torch.nn.functional import softmax

from capmetrics_lightning import FAIEr
from capmetrics_lightning.encoders.detection import Detector
from capmetrics_lightning.metrics.learned.faier_network import FAIErNetwork, Text, hardest_negative_loss
from capmetrics_lightning.support.warning_types import WithheldWarning
from tests.support.samples import arguments, make_samples
from tests.support.spacy_models import require_pipeline
from tests.support.tiny_detr import TINY_DETR, save_detr
from tests.support.tiny_faier import TINY_FAIER, word_triples

BOXES = torch.tensor([[0, 0, 0.5, 0.5], [0.2, 0.4, 1, 1]])
FEATURES = {name: torch.cat([BOXES, torch.eye(3)[[number, number]]], 1) for number, name in enumerate("abc")}
REFERENCES = {
    name: [f"a {animal} on a sofa", f"the {animal}"] for name, animal in zip("abc", ["dog", "cat", "cow"], strict=True)
}


def plain_score(network, image, references, caption):
    """One pair by the paper's formulas, node by node and without padding."""

    def read(reader, words):
        states, last = reader(network.embedding(torch.tensor(words)))
        return list(sum(states.chunk(2, dim=1)) / 2), last.mean(0)

    def items(text, level):
        if level == 0:
            return read(network.word_reader, text.words)[0] if text.words else []
        return [read(network.triplet_reader, triplet)[1] for triplet in text.triplets]

    boxes, objects = image[:, :4], network.objects[2].weight @ (network.objects[0].weight @ image[:, 4:].T).tanh()
    mixes = [softmax((box - boxes).abs() @ network.offsets.weight[0], 0) for box in boxes]
    relations = [(network.relations.weight @ objects @ mix).tanh() for mix in mixes]
    total = 0.0
    for level, (nodes, fusion) in enumerate(zip([objects.T, relations], network.fusions, strict=True)):
        fused = []
        for node in nodes:
            memory = torch.zeros_like(node)
            for reference in references:
                found = items(reference, level)
                weights = softmax(torch.tensor([fusion.attention.weight[0] @ (node * h).tanh() for h in found]), 0)
                memory = fusion.fold(sum((w * h for w, h in zip(weights, found, strict=True)), 0 * node), memory)
            fused.append(fusion.union.weight @ torch.cat([node, memory]))
        said = items(caption, level)
        total += sum(max(float(z @ h) for z in fused) for h in said) / max(len(said), 1)
    return total


@torch.no_grad()
def test_the_batched_network_equals_its_formulas():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network, images = FAIErNetwork(9, 5, 6), [torch.rand(regions, 9) for regions in (4, 1, 3)]
    texts = [Text([2, 3, 4, 5], [[2, 3, 4], [5, 6, 7, 8]]), Text([6], []), Text([], []), Text([7, 8], [[8, 7, 2]])]
    references, captions = [texts, [Text([1], [])], [texts[3], texts[0]]], [texts[0], texts[3], texts[2]]
    pairs = zip(images, references, strict=True)
    expected = torch.tensor([[plain_score(network, *pair, caption) for caption in captions] for pair in pairs])
    torch.testing.assert_close(network(images, references, captions, all_pairs=True), expected)
    torch.testing.assert_close(network(images, references, captions), expected.diagonal())


def test_the_loss_takes_the_hardest_negative_both_ways():
    scores, is_right = (
        torch.tensor([[1.0, 0.9, 0.85], [0.0, 0.5, 0.1], [0.2, 0.6, 2.0]]),
        torch.eye(3, dtype=torch.bool),
    )
    assert hardest_negative_loss(scores, is_right).item() == pytest.approx((0.1 + 0.6) / 3)
    is_right[0, 1] = True
    assert hardest_negative_loss(scores, is_right).item() == pytest.approx((0.05 + 0.3) / 3)
    assert hardest_negative_loss(scores, torch.ones_like(is_right)) == 0


def test_fitted_on_given_regions_with_spacys_triplets_it_learns_and_is_saved_whole(tmp_path):
    require_pipeline()
    metric = FAIEr(features=FEATURES, width=16)
    with pytest.raises(ValueError, match=r"not fitted.*capmetrics fit faier"):
        metric.score(["a dog"], ids=["a"])
    metric.fit(REFERENCES, epochs=40, learning_rate=0.01).save(tmp_path / "weights")
    loaded = FAIEr.load(tmp_path / "weights", features=FEATURES)
    captions, ids = [clip[0] for clip in REFERENCES.values()] * 3, list("aaabbbccc")
    scores = loaded.score(captions, ids=ids)["faier_retrained"]
    assert scores.view(3, 3).argmax(1).tolist() == [0, 1, 2]
    assert torch.equal(scores, metric.score(captions, ids=ids)["faier_retrained"])
    assert loaded._parse(["A dog on a sofa."])["A dog on a sofa."][1] == [["dog", "on", "sofa"]]
    for regions, message in ((FEATURES["a"] * 640, "start with its box"), (FEATURES["a"][:, :6], "2 features")):
        with pytest.raises(ValueError, match=message):
            FAIEr.load(tmp_path / "weights", features={"a": regions}).score(["a dog"], ids=["a"])


def test_references_count_but_their_order_does_not():
    metric, given = FAIEr.load(TINY_FAIER, parser=word_triples, with_references=True), arguments(make_samples())
    scores = metric.score(**given)["faier_detr_retrained"]
    backwards = metric.score(**{**given, "target": [clip[::-1] for clip in given["target"]]})
    assert torch.equal(scores, backwards["faier_detr_retrained"])
    assert not torch.allclose(scores, metric.score(**{**given, "target": given["target"][::-1]})[metric.name])


def test_weights_are_refused_with_another_detector(tmp_path):
    with pytest.raises(ValueError, match="fitted with detector_checksum"):
        FAIEr.load(TINY_FAIER, parser=word_triples, detector=save_detr(tmp_path, seed=1))


def test_fitting_can_leave_out_unreadable_videos():
    videos = {name: sample["videos"] for name, sample in zip("ab", make_samples(), strict=False)}
    metric = FAIEr(detector=TINY_DETR, parser=word_triples, width=4, skip_unreadable=True)
    with pytest.warns(UserWarning, match="skips 1"):
        metric.fit(REFERENCES, videos=videos, epochs=1)
    assert "cow" not in metric._layout["vocabulary"]


def test_a_detector_that_was_an_object_is_loaded_again(tmp_path):
    videos = {name: sample["videos"] for name, sample in zip("abc", make_samples(), strict=False)}
    metric = FAIEr(detector=Detector(TINY_DETR), parser=word_triples, width=4).fit(REFERENCES, videos=videos, epochs=1)
    metric.save(tmp_path / "weights")
    assert FAIEr.load(tmp_path / "weights", parser=word_triples).settings == metric.settings


def test_texts_in_another_language_than_it_was_fitted_on_warn():
    with pytest.warns(WithheldWarning, match="does not know most words"):
        FAIEr.load(TINY_FAIER, parser=word_triples).score(["ein Hund rennt"], videos=[make_samples()[0]["videos"]])
