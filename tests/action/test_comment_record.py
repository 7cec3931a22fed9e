from hypothesis import given
from hypothesis import strategies as st

from evalveto.action.comment_record import Approval, CommentRecord, split
from evalveto.decide.approval import MOST_ITEMS, Items, Listing

NAMES = st.lists(st.text(max_size=4), max_size=8)


@given(NAMES, NAMES)
def test_items_hold_exactly_their_own_names(listed, asked):
    assert Items.of(listed).hold([[name] for name in asked]) == [name in listed for name in asked]


def test_a_long_list_is_held_whole_only_while_it_is_the_same():
    groups = [[number] for number in range(2 * MOST_ITEMS)]
    items = Items.of(range(2 * MOST_ITEMS))
    assert all(items.hold(groups))
    *old, new = items.hold([*groups, ["new"]])
    assert (sum(old), new) == (MOST_ITEMS, False)


@given(st.text(), st.text())
def test_a_record_comes_back_and_no_text_below_it_is_taken_for_one(login, text):
    record = CommentRecord(approval=Approval(login, 1, Listing("head", Items.of([text]))))
    assert split(record.above(text)) == (record, text)
    assert split(CommentRecord().above(record.above(text)))[0] == CommentRecord()


@given(st.text("ABCgk+/=0", max_size=20))
def test_a_damaged_record_approves_nothing(junk):
    assert split(f"<!-- record {junk} -->\ntext")[0].approval is None
