import pytest

from evalveto.core.wording import in_full
from evalveto.metrics.base import show, show_change, show_delta


@pytest.mark.parametrize(
    ("amount", "shown"),
    [
        (0, "0"),
        (0.000075, "0.000075"),
        (0.00015, "0.00015"),
        (0.00123456, "0.00123"),
        (3e-9, "0.000000003"),
        (0.25, "0.2500"),
        (1234.5, "1,234.5000"),
    ],
)
def test_money_keeps_three_digits_that_count(amount, shown):
    assert show(amount, "money") == show_change(-amount, "money") == show_delta(amount, "money").lstrip("+") == shown


def test_a_small_cost_is_told_from_its_limit_and_has_no_exponent():
    assert show(0.00015002, "money", apart_from=0.00015) == "0.00015002"
    assert [in_full(number) for number in (1.5e-5, 1200, 0.1 + 0.2)] == ["0.000015", "1,200", "0.3"]
