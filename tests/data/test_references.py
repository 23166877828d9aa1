import pickle

import pytest

from capmetrics_lightning import References


def test_it_is_a_read_only_copy_with_string_ids():
    source = {7: ["a dog"], "x": ("a cat", "cats")}
    references = References(source)
    source[7].append("later")
    assert dict(references) == {"7": ("a dog",), "x": ("a cat", "cats")}
    assert (7 in references, "7" in references, "07" in references, None in references) == (True, True, False, False)
    assert pickle.loads(pickle.dumps(references)) == references
    with pytest.raises(TypeError):
        references["y"] = ["a"]


@pytest.mark.parametrize(
    ("captions", "message"),
    [
        ({"x": []}, "no references for clip 'x'"),
        ({"x": None}, "no references for clip 'x'"),
        ({"x": "a dog"}, "clip 'x' are the bare string"),
        ({"x": {"a dog"}}, "clip 'x' must be a list of strings, not set"),
        ({"x": ["a", None]}, "Reference 1 of clip 'x'"),
        ({7: ["a"], "7": ["b"]}, "id '7' twice"),
        ({True: ["a"]}, "string or an integer"),
        ([["a"]], "takes a mapping"),
    ],
)
def test_bad_input_names_the_clip(captions, message):
    with pytest.raises((TypeError, ValueError), match=message):
        References(captions)
