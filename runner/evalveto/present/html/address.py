"""The addresses of the page's views. `assets/explorer.js` reads them."""

from urllib.parse import quote, urlencode

LIVE = "live-"  # before the names of the live run's sections and filters, with `--retrieval both`


def address(prefix: str, **view: str) -> str:
    """Safe as it is in Markdown. An HTML attribute needs it escaped."""
    return "#" + urlencode({prefix + name: value for name, value in view.items()}, quote_via=quote)
