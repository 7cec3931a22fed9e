import pytest

from evalveto.github.cache import CacheService
from evalveto.github.failures import PublishError

LIMIT = 1000


@pytest.fixture
def cache(github):
    return CacheService.from_env(github.job().env)


@pytest.mark.parametrize("camel_case", [False, True])
def test_the_newest_entry_with_the_prefix_is_restored(github, cache, camel_case):
    github.camel_case = camel_case
    assert cache.restore("results-", LIMIT) is None
    saved = [("results-b", b"old"), ("results-a", b"new"), ("verdicts-a", b""), ("results-a", b"again")]
    assert [cache.save(key, data) for key, data in saved] == [True, True, True, False]
    assert cache.restore("results-", LIMIT) == ("results-a", b"new")
    assert cache.restore("verdicts-", LIMIT) == ("verdicts-a", b"")


def test_a_pull_request_reads_the_default_branchs_entries_and_keeps_its_own(github, cache):
    first, second = (CacheService(github.job(pull=github.open_pull()).env) for _ in range(2))
    first.save("results-1", b"first")
    cache.save("results-2", b"main")
    assert [one.restore("results-", LIMIT).data for one in (first, second, cache)] == [b"first", b"main", b"main"]


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize(
    ("mode", "reads", "writes"),
    [("none", False, False), ("read", True, False), ("write", True, True), ("write-only", False, True)],
)
def test_the_cache_mode_holds_whether_the_runner_or_the_service_tells_it(github, cache, told, mode, reads, writes):
    cache.save("old", b"data")
    limited = CacheService(github.job(cache_mode=mode).env | ({} if told else {"ACTIONS_CACHE_MODE": ""}))
    assert (limited.restore("old", LIMIT) is not None, limited.save("new", b"data")) == (reads, writes)
    assert len(github.requests("GetCacheEntry")) == (reads or not told)
    assert len(github.requests("CreateCacheEntry")) == 1 + (writes or not told)


def test_an_entry_with_another_key_is_a_miss(github, cache):
    other = {"ok": True, "matched_key": "other", "signed_download_url": github.blobs.link_to(b"data")}
    github.fail("GetCacheEntry", 200, body=other)
    assert cache.restore("results-", LIMIT) is None


def test_failures(github, cache):
    assert CacheService.from_env({}) is None
    for key in ("", "a,b", "k" * 513):
        with pytest.raises(PublishError, match="1 to 512 characters and no comma"):
            cache.save(key, b"data")
    cache.save("large", bytes(LIMIT + 1))
    with pytest.raises(PublishError, match="could not restore from the cache: it is larger than the limit"):
        cache.restore("large", LIMIT)
    github.fail("FinalizeCacheEntryUpload", 200, body={})
    with pytest.raises(PublishError, match="declined to finish"):
        cache.save("key", b"data")
