"""`autoloop report --html`."""

import json
import os
import re
import subprocess

import pytest

from autoloop.report.morning import diffs


@pytest.fixture
def page(night, autoloop, tmp_path):
    file = tmp_path / "page.html"
    autoloop("report", "--html", str(file))
    return file


def test_it_is_private_and_leaves_out_files_of_secrets(page):
    text = page.read_text(encoding="utf-8")
    assert "hunter2" not in text
    assert diffs.SECRET in text
    assert "Cost over time" in text
    if os.name != "nt":
        assert page.stat().st_mode & 0o777 == 0o600


def test_it_overwrites_only_a_report(page, autoloop):
    autoloop("report", "--html", str(page))
    page.write_text("<!doctype html>mine")
    assert "no report of autoloop's" in autoloop("report", "--html", str(page), code=1)
    assert page.read_text() == "<!doctype html>mine"
    assert "can't be written" in autoloop("report", "--html", "no/folder.html", code=1)


def test_it_is_bounded_and_says_what_it_cut(chat, autoloop):
    chat.write(".env", "DB=hunter2\n")
    chat.start()
    (chat.root / ".env").rename(chat.root / "a-copy")
    chat.write("a-large", "x\n" * 200_000)
    for number in range(70):
        chat.write(f"f{number}.txt", f"{number} {'y' * 200}\n" * 500)
    chat.reply("Wrote much.")
    autoloop("report", "--html", "page.html")
    text = (chat.root / "src/page.html").read_text(encoding="utf-8")
    assert len(text) < 1_500_000
    assert "hunter2" not in text
    for words in ("Too large", "more lines are left out", "keep this page small", "And 13 more"):
        assert words in text
    assert 'aria-label="Read the rest" value="autoloop diff --loop 1"' in text


# The page allows no script, so one around it does the measuring.
PROBE = """<iframe src="page.html" width="360" onload="
const page = this.contentDocument, all = (what) => [...page.querySelectorAll(what)];
all('details').forEach((one) => one.open = true);
document.body.textContent = JSON.stringify({
  title: page.title,
  foreign: all('script, img, iframe, link, [src], [href]:not([href^=\\'#\\'])').length,
  fits: page.documentElement.scrollWidth <= page.documentElement.clientWidth,
  isText: page.body.innerText.includes('<script>document.title'),
  reached: all('.command input').filter((one) => {
    one.focus();
    return page.activeElement == one && one.value == one.previousSibling.innerText;
  }).length == all('.command').length,
  isStyled: getComputedStyle(all('.k')[0]).color != getComputedStyle(page.body).color,
})"></iframe>"""


@pytest.mark.toolchain
def test_in_a_browser_hostile_text_stays_text_and_a_phone_needs_no_scrolling(page, tmp_path):
    probe = tmp_path / "probe.html"
    probe.write_text(PROBE)
    command = [
        *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *("--no-proxy-server", "--allow-file-access-from-files"),
        *(f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", probe.as_uri()),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
    seen = json.loads(re.search("<body>(.*)</body>", shown, re.S)[1])
    assert seen["title"] == "Make the parser read dates · project"
    assert seen["foreign"] == 0
    assert seen["fits"]
    assert seen["isText"]
    assert seen["reached"]
    assert seen["isStyled"]
