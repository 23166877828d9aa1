import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from capmetrics_lightning.support.memory_cache import MemoryCache, clear_caches, remembered, set_cache_limit


@pytest.fixture
def limit():
    yield set_cache_limit
    set_cache_limit(None)


def of_words(capacity):
    return MemoryCache(capacity, lambda key, value: len(value))


def upper(keys):
    return [key.upper() for key in keys]


def test_missing_values_are_made_once_and_what_was_used_longest_ago_goes_first():
    cache, calls = of_words(4), []

    def make(keys):
        calls.append(keys)
        return upper(keys)

    assert cache.get_many(["aa", "bb", "aa"], make) == ["AA", "BB", "AA"]
    assert cache.get_many(["aa", "cc"], make) == ["AA", "CC"]
    assert cache.get_many(["too large"], make) == ["TOO LARGE"]
    assert calls == [["aa", "bb"], ["cc"], ["too large"]]
    assert cache.find_many(["aa", "bb", "cc", "too large"]) == ["AA", None, "CC", None]


def test_caches_share_one_limit_and_the_idle_one_gives_way(limit):
    idle, busy = of_words(100), of_words(100)
    limit(6)
    idle.get_many(["aa", "bb"], upper)
    busy.get_many(["cc", "dd"], upper)
    assert (idle.find_many(["aa", "bb"]), busy.find_many(["cc", "dd"])) == ([None, "BB"], ["CC", "DD"])
    assert not busy.has_room("e", "E")
    limit(2)
    assert (len(idle), busy.find_many(["cc", "dd"])) == (0, [None, "DD"])
    limit(0)
    assert (busy.get_many(["ee"], upper), len(busy)) == (["EE"], 0)


def test_a_large_cache_option_raises_the_default_limit_but_not_a_chosen_one(limit):
    cache = MemoryCache(0, lambda *_: 2**32)
    cache.allow(2**32)
    assert (cache.get("a", lambda: 1), len(cache)) == (1, 1)
    limit(2**31)
    cache.allow(2**32)
    assert (cache.get("b", lambda: 2), len(cache)) == (2, 0)


@pytest.mark.parametrize("wrong", [-1, "2GB", True])
def test_a_limit_is_a_number_of_bytes(wrong):
    with pytest.raises(ValueError, match="cache limit must be an integer"):
        set_cache_limit(wrong)


def test_clearing_reaches_every_cache():
    cache, new_object = of_words(10), remembered(1)(lambda: object())
    cache.get_many(["aa"], upper)
    first = new_object()
    assert new_object() is first
    clear_caches()
    assert (len(cache), new_object() is first) == (0, False)


def test_threads_that_push_out_each_others_entries_get_right_values(limit):
    caches, words = [of_words(40), of_words(40)], [f"w{number}" for number in range(50)]
    limit(60)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda turn: caches[turn % 2].get_many(words[turn % 50 :], upper), range(400))
        assert list(found) == [upper(words[turn % 50 :]) for turn in range(400)]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_does_not_wait_for_a_thread_that_it_lacks():
    cache, started, finish = of_words(10), threading.Event(), threading.Event()
    maker = threading.Thread(target=cache.get, args=("a", lambda: str((started.set(), finish.wait()))))
    maker.start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=cache.get_many, args=(["b"], upper), daemon=True)
    child.start()
    finish.set()
    child.join(60)
    assert child.exitcode == 0


def test_of_many_small_entries_those_in_use_stay_and_the_rest_go():
    cache, lasting = MemoryCache(10**6, lambda *_: 10), list(range(1000))
    for start in range(1000, 301_000, 20_000):
        cache.get_many(lasting, lambda missing, start=start: missing if start == 1000 else [])
        cache.get_many(range(start, start + 20_000), list)
    assert 99_000 < len(cache) <= 100_000
    assert cache.find_many([999, 1000, 300_999]) == [999, None, 300_999]
