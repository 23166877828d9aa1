from capmetrics_lightning.support.memory_cache import MemoryCache


def test_missing_values_are_made_once_and_the_oldest_are_forgotten():
    cache, calls = MemoryCache(4, lambda key, value: len(value)), []

    def upper(keys):
        calls.append(keys)
        return [key.upper() for key in keys]

    assert cache.get_many(["aa", "bb", "aa"], upper) == ["AA", "BB", "AA"]
    assert cache.get_many(["bb", "cc"], upper) == ["BB", "CC"]
    assert cache.get_many(["aa", "too large"], upper) == ["AA", "TOO LARGE"]
    assert calls == [["aa", "bb"], ["cc"], ["aa", "too large"]]
    assert len(cache) == 1
