"""Replies that were restored from the runner's cache, beside those that came later."""

import time
from contextlib import closing

import msgspec
import pytest

from evalveto.call.model.packed import pack
from evalveto.call.model.replies import REPLY_SECONDS, Replies, Reply, Slot

SLOTS = [Slot.of(b"request", str(number)) for number in range(10)]


def rows(body, age, slots=SLOTS):
    with closing(Replies()) as replies:
        for slot in slots:
            replies.put(slot, Reply(time.time() - age, 200, [], body, 1, 1, 0, None), for_this_run=False)
        return list(replies.rows())


@pytest.fixture
def replies():
    with closing(Replies()) as replies:
        replies.restore(pack(rows(b"restored", 100)))
        yield replies


def test_the_newest_reply_is_served_and_only_what_is_new_is_saved(replies):
    replies.take_in(pack(rows(b"older", 200, SLOTS[:1]) + rows(b"newer", 50, SLOTS[1:2])))
    assert [replies.get(slot, 0).body for slot in SLOTS[:3]] == [b"restored", b"newer", b"restored"]
    assert ([row[0] for row in replies.rows()], replies.adds_little) == ([SLOTS[1].id], True)
    assert len(list(replies.rows(with_restored=True))) == len(SLOTS)


def test_a_restored_reply_that_the_provider_holds_state_for_is_not_kept(replies):
    replies.keep_for_this_run(SLOTS[:1])
    assert (replies.get(SLOTS[0], 0).body, replies.adds_little) == (b"restored", False)
    assert {row[0] for row in replies.rows(with_restored=True)} == {slot.id for slot in SLOTS[1:]}


def test_a_damaged_entry_or_one_of_another_format_serves_no_wrong_reply(replies):
    stored = [row for slot in SLOTS[:3] for row in rows(slot.id, 100, [slot])]
    replies.restore(msgspec.msgpack.encode(stored))
    assert list(replies.rows(with_restored=True)) == []
    whole = pack(stored)
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :]):
            replies.restore(damaged)
            assert all(reply.body == slot.id for slot in SLOTS[:4] if (reply := replies.get(slot, 0)))
            pack(replies.rows(with_restored=True))


def test_an_expired_reply_is_neither_served_nor_kept(replies):
    replies.restore(pack(rows(b"expired", REPLY_SECONDS + 1)))
    assert (replies.get(SLOTS[0], 0), list(replies.rows(with_restored=True))) == (None, [])
