"""Writing a metric's value for people."""

from fractions import Fraction

from evalveto.formats.report import Unit

_SCALE = {"rate": 100}
_PLACES = {"rate": 1, "score": 2, "count": 0, "ms": 0, "money": 4}


def _number(value: Fraction | float, unit: Unit, apart_from: float | None) -> str:
    """With as many digits as keep it from reading as 0, as 100%, or as the limit that it broke."""
    scale = _SCALE.get(unit, 1)
    number = float(value * scale)
    landmarks = [float(mark * scale) for mark in (0, 1, apart_from) if mark is not None and abs(mark - value) > 1e-12]
    places = 0 if number in (0, 100) else _PLACES[unit]
    while places < 8 and any(round(number, places) == round(mark, places) for mark in landmarks):
        places += 1
    return f"{number:,.{places}f}"


def show(value: Fraction | float | None, unit: Unit, apart_from: float | None = None) -> str:
    if value is None:
        return "–"
    return _number(value, unit, apart_from) + {"rate": "%", "ms": " ms"}.get(unit, "")


def show_change(value: Fraction | float, unit: Unit, apart_from: float | None = None) -> str:
    return _number(abs(float(value)), unit, apart_from) + {"rate": " points", "ms": " ms"}.get(unit, "")


def show_delta(value: float | None, unit: Unit = "rate") -> str:
    if value is None:
        return "–"
    return ("−" if value < 0 else "+" if value else "") + _number(abs(value), unit, None)
