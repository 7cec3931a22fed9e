import json

import pytest

from evalveto.core.errors import SuiteError
from evalveto.formats.accepted import decode_accepted

RECORD = {"format": 1, "commit": "a" * 40, "date": "2027-01-02", "metrics": {"overall_pass_rate": 0.5, "total": 4}}
TEXT = json.dumps(RECORD, indent=2)
SLIPS = {
    "conflict": ('  "date"', '<<<<<<< HEAD\n  "date"', "accepted.json:4: a merge conflict"),
    "both sides kept": ('"date"', f'"commit": "{"b" * 40}", "date"', "`commit` appears twice"),
    "comment": ('"date"', '// why\n"date"', "accepted.json:4: not JSON"),
    "day first": ("2027-01-02", "02/01/2027", "write it as 2027-01-31"),
    "rate as text": ("0.5", '"n/a"', "overall_pass_rate"),
    "rate in percent": ("0.5", "50", "overall_pass_rate"),
    "total as text": (": 4", ': "4"', "total"),
    "not a number": ("0.5", "NaN", "NaN is not a JSON value"),
}


@pytest.mark.parametrize(("old", "new", "said"), SLIPS.values(), ids=SLIPS)
def test_a_slip_is_named(old, new, said):
    assert decode_accepted(TEXT, "accepted.json").metrics == RECORD["metrics"]
    with pytest.raises(SuiteError, match=said):
        decode_accepted(TEXT.replace(old, new), "accepted.json")
