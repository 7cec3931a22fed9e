"""Draw the README's picture: the comment that the demo really writes, down to its table.

Run `.venv/bin/python scripts/screenshot.py`, with Chromium and the font Noto Color Emoji installed.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import cmarkgfm
from cmarkgfm.cmark import Options
from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parents[1] / "docs/images/blocked-comment.png"
WIDTH = 860
STYLE = """
body { margin: 0; border: 1px solid #d1d9e0; border-radius: 6px; color: #1f2328;
       font: 14px/1.5 "Noto Sans", "Liberation Sans", "Noto Color Emoji", sans-serif; }
main { padding: 0 16px 4px; }
main > table ~ * { display: none; }
h2 { margin: 14px 0; padding-bottom: 6px; border-bottom: 1px solid #d1d9e0; font-size: 21px; }
p, ul, table { margin: 0 0 12px; }
ul { padding-left: 28px; }
li > ul, li > p { margin: 0; }
code { padding: 2px 5px; border-radius: 5px; background: #eff1f3; font: 12px "Liberation Mono", monospace; }
table { border-collapse: collapse; }
th, td { padding: 3px 13px; border: 1px solid #d1d9e0; }
tbody tr:nth-child(even) { background: #f6f8fa; }
"""


def blocked_comment() -> str:
    shown = subprocess.check_output([sys.executable, "-P", "-m", "evalveto", "demo"], text=True)
    (file,) = map(Path, re.findall(r"^The comment: +(.+)$", shown, re.MULTILINE))
    comment = file.read_text("utf-8")
    shutil.rmtree(file.parents[2])  # the demo's scratch repository
    return comment


def main() -> None:
    if not (chromium := shutil.which("chromium")):
        sys.exit("Put chromium on the PATH.")
    body = cmarkgfm.github_flavored_markdown_to_html(blocked_comment(), Options.CMARK_OPT_UNSAFE)
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-lcd-text"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=flags) as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 600})
        page.set_content(f"<!doctype html><style>{STYLE}</style><main>{body}</main>")
        page.locator("body").screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
