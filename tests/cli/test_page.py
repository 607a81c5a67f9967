"""`omcd report --html`, in a real browser. With SCREENSHOTS set to a folder, it leaves pictures."""

import os
import socket
from pathlib import Path

import pytest
from freezegun import freeze_time

from tests.support.browser import browser
from tests.support.commands import omcd, sweep
from tests.support.night import GAVE_UP, checked, run
from tests.support.records import EXIT, api_error, call, reply
from tests.support.world import KEY, A, B, Project, waiting, write

PHONE, DESK = 360, 1280
WIDE_REPLY = f"""# A heading

| {" | ".join(f"column {n}" for n in range(12))} |
|{"---|" * 12}
| {" | ".join(["a cell"] * 12)} |

```
{"unbroken" * 40}
```

{"/a/long/path" * 30}"""
# Wide tables in a reply scroll by themselves, and the timeline cuts long names short.
STICKING_OUT = """[...document.querySelectorAll('.card *:not(.reply *), header *, .reply > *')]
    .filter(each => each.getBoundingClientRect().right >
        (each.closest('.card') ?? document.body).getBoundingClientRect().right + 1)
    .map(each => each.outerHTML.slice(0, 80))"""


def markup_that_loads(url):
    return (
        f'</title></style><script>fetch("{url}")</script><img src="{url}" onerror="alert(1)">'
        f'<link rel="stylesheet" href="{url}"><meta http-equiv="refresh" content="0;{url}">'
    )


def a_crowded_night(project, home, url):
    hostile = markup_that_loads(url)
    links = f"![pixel]({url}) [run](javascript:alert(1)) [file](/etc/passwd) [docs]({url})"
    project.register(A, name=hostile, **waiting(9))
    run(project, A, reply(f"{hostile}\n\n{links}\n\n{KEY} \u202e \ud800"), call("1"), task=hostile)
    run(project, B, *checked("2 failed", WIDE_REPLY), task="x" * 300, usd=12)
    web = Project(home / "<b>web")
    endings = [
        checked("9 passed", GAVE_UP),
        [reply("Shall I merge it?"), EXIT],
        [api_error(), EXIT],
    ]
    for number in range(198):
        began, last = 1400 - 6 * number, endings[number % 3 if number < 9 else 0]
        last = [each | {"uuid": f"u{number}{n}"} for n, each in enumerate(last)]
        run(web, f"job-{number}", *last, began=began, ended=began - 90, usd=number % 7 + 0.2)
    project.mode("ralph", 99, "lost")
    sweep(project)


@pytest.mark.isolated
def test_the_page_of_200_sessions_in_a_browser(project, home):
    with socket.create_server(("127.0.0.1", 0)) as server, browser() as chromium:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        a_crowded_night(project, home, url)
        omcd("report", "--html", path := home / "night.html")
        backgrounds = {}
        for width in (PHONE, DESK):
            for scheme in ("light", "dark"):
                size, events = {"width": width, "height": 900}, []
                page = chromium.new_page(viewport=size, color_scheme=scheme)
                for kind in ("request", "dialog", "console"):
                    page.on(kind, events.append)
                page.goto(path.as_uri())
                if folder := os.environ.get("SCREENSHOTS"):
                    page.screenshot(path=Path(folder, f"{width}-{scheme}-top.png"))
                    page.locator("a.lane", has_text="job-150").scroll_into_view_if_needed()
                    page.screenshot(path=Path(folder, f"{width}-{scheme}-timeline.png"))
                    page.locator("a.lane", has_text=B[:8]).click()
                    page.screenshot(path=Path(folder, f"{width}-{scheme}-card.png"))
                page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.evaluate(STICKING_OUT) == []
                assert [getattr(each, "url", each) for each in events] == [path.as_uri()]
                backgrounds[scheme] = page.evaluate("getComputedStyle(document.body).background")
        assert backgrounds["light"] != backgrounds["dark"]
        assert_text_stayed_text(page, url)
        assert [page.locator(each).count() for each in ("a.lane", "article")] == [200, 200]
        page.locator("a.lane", has_text="job-150").click()
        assert "rejects my login" in page.locator("article:target").inner_text()

        # Even markup that slipped through the escaping could load nothing.
        assert page.evaluate("url => fetch(url).then(() => 'sent', () => 'no')", url) == "no"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def assert_text_stayed_text(page, url):
    assert page.locator("script, img, link, body meta, body style").count() == 0
    card = page.locator("article", has_text=A[:8])
    for part in ("h3", ".task", ".reply"):
        assert "</title></style><script>" in card.locator(part).inner_text()
    assert set(page.eval_on_selector_all(".reply a", "all => all.map(a => a.href)")) == {url}
    text = page.locator("body").inner_text()
    assert ("<b>web" in text, KEY in text, "\u202e" in text) == (True, False, False)


def test_the_page_is_private_even_if_it_replaces_a_public_file(project, home):
    run(project, A, reply(GAVE_UP))
    write(old := home / "old.html", "x" * 99_999).chmod(0o644)
    for path in (old, home / "new.html"):
        assert omcd("report", "--html", path.name).out == f"The report is in ~/{path.name}\n"
        assert (path.stat().st_mode & 0o777, path.read_text()[-7:]) == (0o600, "</html>")
        assert "<strong>ported</strong>" in path.read_text()


def test_a_page_that_cannot_be_written_is_an_error_that_names_it(home):
    outcome = omcd("report", "--html", home / "nowhere" / "night.html")
    assert (outcome.code, "nowhere/night.html" in outcome.err, outcome.out) == (1, True, "")


@pytest.mark.parametrize(
    ("since", "labels"),
    [("20:30", ["22:00", "Mar 29", "04:00", "06:00"]), ("20d", ["Mar 12", "Mar 15", "Mar 27"])],
)
def test_the_axis_has_round_local_times(project, home, time_zone, since, labels):
    time_zone("Europe/Berlin")
    with freeze_time("2026-03-29 06:00", ignore=["omcd.host.values"]):  # The clocks have changed.
        run(project, A, reply("Done."))
        omcd("report", "--since", since, "--html", path := home / "night.html")
    assert [each for each in labels if f'%">{each}</span>' not in path.read_text()] == []


def test_the_headline_is_not_all_clear_if_a_transcript_cannot_be_read(project, home):
    def headline():
        omcd("report", "--html", path := home / "night.html")
        return path.read_text().partition("<h1>")[2].partition("</h1>")[0].strip()

    assert headline() == "No session ran"
    run(project, A, *checked("9 passed"))
    assert headline() == "No session is waiting for you"
    run(project, "asks", reply("Per user, or global?"))
    assert headline() == "1 session to look at"
    write(project.transcripts / f"{B}.jsonl", "{}\n".encode("utf-16"), 60)
    assert headline() == "omcd could not see everything"
