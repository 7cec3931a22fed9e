import msgspec
import pytest

from evalveto.core.values import json_pieces


class Holder(msgspec.Struct, omit_defaults=True):
    before: str
    items: list | dict = []
    after: str = ""


@pytest.mark.parametrize("size", [0, 1, 16, 17, 100])
@pytest.mark.parametrize("kind", [list, dict])
def test_a_record_in_pieces_is_the_same_json(kind, size):
    record = Holder("a \0 in a text", kind((f"key {at}", {"text": "\0é"}) for at in range(size)), "]}")
    assert msgspec.json.decode(b"".join(json_pieces(record, "items")), type=Holder) == msgspec.convert(
        msgspec.json.decode(msgspec.json.encode(record)), Holder
    )
