from capmetrics_lightning.text.parsing.scene_graphs.graph import merge

SYNSETS = {"car": {1, 2}, "auto": {1}, "wagon": {2, 3, 4}, "cart": {3}, "van": {2, 3}, "big": {5}, "large": {5}}


def merged(*tuples):
    graph = merge(tuples, lambda word: frozenset(SYNSETS.get(word, ())))
    return [tuple(map(str, proposition)) for proposition in graph]


def test_owners_and_ends_become_objects_once():
    assert merged(("man", "ride", "horse"), ("man", "old"), ("man",)) == [
        ("man",),
        ("horse",),
        ("man", "old"),
        ("man", "ride", "horse"),
    ]


def test_a_node_grows_and_then_draws_in_the_synonyms_of_its_new_word():
    assert merged(("auto",), ("car",), ("wagon",)) == [("auto/car/wagon",)]


def test_the_highest_jaccard_index_wins():
    # Van shares one of three synsets with car, and one of two with cart.
    assert merged(("car",), ("cart",), ("van",)) == [("car",), ("cart/van",)]


def test_attributes_merge_within_their_node_only():
    assert merged(("dog", "big"), ("dog", "large"), ("cat", "large"))[2:] == [("dog", "big/large"), ("cat", "large")]


def test_relations_keep_their_direction_and_may_be_loops():
    assert merged(("car", "by", "dog"), ("dog", "by", "auto"), ("car", "by", "auto"))[2:] == [
        ("car/auto", "by", "dog"),
        ("dog", "by", "car/auto"),
        ("car/auto", "by", "car/auto"),
    ]
