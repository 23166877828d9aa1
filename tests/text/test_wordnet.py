import pytest

from tests.support.tiny_meteor import load_wordnet, write_meteor_folder


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        pytest.param("sofa", {1, 2}, id="listed"),
        pytest.param("couches", {1}, id="regular form"),
        pytest.param("geese", {3}, id="irregular form"),
        pytest.param("axes", {4, 5}, id="all irregular bases and no regular one"),
        pytest.param("axed", {6}, id="only the first rewrite"),
        pytest.param("ass", set(), id="ss is no plural"),
        pytest.param("unknown", set(), id="unknown"),
        pytest.param("", set(), id="empty"),
    ],
)
def test_synsets(tmp_path, word, expected):
    assert load_wordnet(write_meteor_folder(tmp_path)).synsets(word) == expected


def test_numbers_are_wordnet_offsets():
    assert 2084071 in load_wordnet().synsets("dogs")
