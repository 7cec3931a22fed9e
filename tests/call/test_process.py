import sys

from evalveto.call import process


def test_the_worker_and_the_tap_get_bytecode_unless_none_is_wanted(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "pycache_prefix", str(tmp_path))
    for is_wanted in (False, True):
        monkeypatch.setattr(sys, "dont_write_bytecode", not is_wanted)
        process.keep_bytecode.__wrapped__()
        compiled = {file.name.partition(".")[0] for file in tmp_path.rglob("*.pyc")}
        assert compiled >= {"serve", "sitecustomize", "httpx"} if is_wanted else not compiled
