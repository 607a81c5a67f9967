"""`reflect add`: a model's answer becomes findings, or an error and nothing else."""

import json

import pytest
from freezegun import freeze_time

from tests.reflect.test_lessons import opened, said
from tests.support.commands import omcd_process
from tests.support.reflecting import findings, lesson, night, reflect, store, teach
from tests.support.world import DAY, KEY, ago, snapshot, write

RULES = "# Rules\n\n- Be brief.\n"
SAID = ("move the ticket to QA", "QA gets the ticket now", "gib das Ticket an die QS")
TICKET = lesson(*SAID, title="Tickets go to QA", rule="Move the ticket to QA.")


@pytest.fixture(autouse=True)
def three_sessions(project):
    project.commit({"CLAUDE.md": RULES})
    said(project, *SAID)
    night(project)


def test_code_finds_the_sessions_and_quotes_and_nothing_is_applied(project):
    [finding] = teach(project, TICKET).records
    assert (finding["outcome"], len(finding["sessions"])) == ("new", 3)
    assert sorted(finding["evidence"]) == sorted(SAID)
    assert (project.path / "CLAUDE.md").read_text() == RULES
    reflect(project, "apply", finding["id"])
    assert (
        project.git("show", "HEAD:CLAUDE.md") == f"{RULES}\n## Lessons\n\n- Move the ticket to QA."
    )


def test_the_same_answer_twice_changes_nothing(project):
    teach(project, TICKET)
    before = [snapshot(store(project)).keys(), *(p.read_bytes() for p in store(project).iterdir())]
    assert [each["outcome"] for each in teach(project, TICKET).records] == ["unchanged"]
    after = [snapshot(store(project)).keys(), *(p.read_bytes() for p in store(project).iterdir())]
    assert sorted(map(str, after)) == sorted(map(str, before))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ids": [*TICKET["ids"], "invented"]}, "unknown id invented"),
        ({"ids": [TICKET["ids"][0] + "x"]}, f"{TICKET['ids'][0]} is nearest"),
        ({"ids": TICKET["ids"][:2] * 2, "rule": None}, "too few sessions: its ids show 2"),
        ({"file": "../CLAUDE.md"}, "outside the checkout"),
        ({"file": "Makefile", "rule": None}, "not an instruction file"),
        ({"rule": f"Use {KEY}"}, "credential"),
        ({"rule": "Run MAPS_KEY=[redacted value] make."}, "[redacted] mark"),
        ({"finding": "nope"}, "no finding has the id nope"),
        ({"ids": []}, "malformed at findings.1.ids"),
        ({"rules": "Typo."}, "malformed at findings.1.rules"),
        ({"title": " "}, "malformed at findings.1.title"),
    ],
)
def test_a_fault_is_named_and_not_even_the_good_finding_is_stored(project, change, cause):
    before = snapshot(store(project))
    assert cause in teach(project, TICKET, TICKET | {"title": "Other"} | change).refusal
    assert snapshot(store(project)) == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"Here it is", "not valid JSON"),
        (b"[]", "at its top"),
        (b"\xff\xfe{", "UTF-8"),
        (b" " * 2**21, "over the limit"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_what_is_no_answer_is_refused(project, home, content, cause):
    assert cause in reflect(project, "add", write(home / "answer", content)).refusal
    assert "No such file" in reflect(project, "add", home / "absent").refusal


def test_it_takes_standard_input_as_windows_saves_it(project):
    text = "\ufeff" + json.dumps({"findings": [TICKET]}, indent=1).replace("\n", "\r\n")
    outcome = omcd_process("reflect", "add", "--project", project, input=text.encode())
    assert (outcome.code, len(findings(project))) == (0, 1)


@pytest.mark.parametrize(
    "again",
    [
        TICKET | {"rule": "Hand it to QA."},
        TICKET | {"title": "In other words", "rule": "Hand it to QA."},
        lesson("QA next, please", title="In other words", rule="Move the ticket to QA"),
    ],
    ids=["title", "evidence", "rule"],
)
def test_a_rejected_lesson_stays_rejected_however_it_comes_back(project, again):
    reflect(project, "reject", teach(project, TICKET).records[0]["id"])
    said(project, "QA next, please")
    night(project)
    assert teach(project, again).code == 0
    assert [each["status"] for each in findings(project)] == ["rejected"]


def test_what_the_rules_have_found_is_not_opened_twice(project):
    asked = [f"{lead} update the changelog" for lead in ("please", "and", "now")]
    said(project, *asked)
    [known] = opened(project)
    assert [each["id"] for each in teach(project, lesson(*asked)).records] == [known["id"]]


def test_two_lessons_may_share_their_sentences(project):
    both = [TICKET, TICKET | {"title": "Say so", "rule": "Tell the channel."}]
    for _ in range(2):
        ids = [each["id"] for each in teach(project, *both).records]
    for each in ids:
        reflect(project, "apply", each)
    assert sorted((project.path / "CLAUDE.md").read_text().splitlines()[6:]) == [
        "- Move the ticket to QA.",
        "- Tell the channel.",
    ]


def test_it_folds_and_regresses_with_no_model(project):
    [finding] = teach(project, TICKET).records
    said(project, SAID[0])
    assert len(opened(project)[0]["sessions"]) == 4
    reflect(project, "apply", finding["id"])
    assert opened(project) == []
    with freeze_time(ago(-DAY)):
        said(project, SAID[1])
        [again] = opened(project)
    assert (again["regression_of"], again.get("patch")) == (finding["id"], None)


@pytest.mark.parametrize(
    ("written", "status"), [("* Move the ticket to QA.", "closed"), ("- Be kind.", "open")]
)
def test_it_closes_once_its_rule_is_written_and_else_follows_its_file(project, written, status):
    [finding] = teach(project, TICKET).records
    project.commit({"CLAUDE.md": f"# Rules\n\n{written}\n"})
    night(project)
    assert [each["status"] for each in findings(project)] == [status]
    assert reflect(project, "apply", finding["id"]).code == (0 if status == "open" else 2)


def test_a_rule_is_one_line_and_stays_out_of_a_block_that_is_rewritten(project):
    block = "<!-- OMC:START -->\n# Rules\n\n- Move the ticket to QA.\n<!-- OMC:END -->\n"
    project.commit({"CLAUDE.md": block})
    [finding] = teach(project, TICKET | {"rule": "Move the\nticket to QA."}).records
    reflect(project, "apply", finding["id"])
    added = "\n## Lessons\n\n- Move the ticket to QA.\n"
    assert (project.path / "CLAUDE.md").read_text() == block + added


def test_the_report_ends_with_what_is_unread_until_a_model_has_looked(project):
    last = reflect(project, "run").out.splitlines()[-1]
    assert [part in last for part in ("4 sentences", "/omcd-reflect", "--analyser claude")] == [
        True
    ] * 3
    teach(project)
    assert "unread" not in reflect(project, "run").out
    said(project, "and close the ticket")
    assert night(project)["unread_sentences"] == 2


def test_a_later_answer_takes_a_wrong_id_back(project):
    said(project, "paint the door", minutes=1)
    night(project)
    [wrong] = teach(project, TICKET | lesson(*SAID, "paint the door")).records
    assert "> paint the door" in reflect(project, "add", project.path.parent / "answer.json").out
    teach(project, TICKET | {"finding": wrong["id"]})
    [finding] = opened(project)
    assert (finding["id"], finding["title"]) == (wrong["id"], TICKET["title"])
    assert (sorted(finding["evidence"]), len(finding["sessions"])) == (sorted(SAID), 3)
    assert finding["last_seen"] < wrong["last_seen"]


def test_sessions_that_have_left_the_material_count_towards_a_later_answer(project):
    [finding] = teach(project, TICKET).records
    with freeze_time(ago(-40 * DAY)):
        said(project, "QA next, please")
        night(project)
        [grown] = teach(project, lesson("QA next, please", finding=finding["id"])).records
    assert (grown["id"], len(grown["sessions"]), len(grown["evidence"])) == (finding["id"], 4, 4)


@pytest.mark.parametrize("rule", ["Write to NEWS.", None])
@pytest.mark.parametrize("instructions", ["# Api\n", "Always update the changelog.\n"])
def test_an_answer_replaces_the_rules_title_and_patch_for_good(project, rule, instructions):
    project.commit({"CLAUDE.md": instructions})
    asked = [f"{lead} update the changelog" for lead in ("please", "and", "now")]
    said(project, *asked)
    [known] = opened(project)
    teach(project, lesson(*asked, title="No news", finding=known["id"], rule=rule))
    said(project, "could you update the changelog")
    [finding] = opened(project)
    assert (finding["title"], len(finding["sessions"])) == ("No news", 4)
    assert finding.get("patch", {}).get("new_text") == (rule and f"## Lessons\n\n- {rule}\n")


@pytest.mark.parametrize("rule", ["Another rule.", None])
def test_a_persons_patch_outlasts_an_answer(project, rule):
    [finding] = teach(project, TICKET).records
    shown = reflect(project, "set-patch", finding["id"], "--file=CLAUDE.md", "--new-text=Mine.").out
    assert (shown.splitlines()[0], shown.splitlines()[-1]) == ("--- a/CLAUDE.md", "+Mine.")
    teach(project, TICKET | {"rule": rule})
    said(project, SAID[0])
    assert opened(project)[0]["patch"]["new_text"] == "Mine."


def test_an_answer_cannot_replace_a_part_of_itself(project):
    assert "comes twice" in teach(project, TICKET, TICKET | {"rule": "Other."}).refusal


def test_what_the_skill_runs_gives_no_advice_for_a_person(project, home):
    shown = reflect(project, "add", write(home / "answer", {"findings": [TICKET]})).out
    said(project, "something new")
    shown += reflect(project, "run", "--analyser", "rules").out
    assert ("unread" in shown, "Main instruction file: CLAUDE.md\n" in shown) == (True, True)
    assert ("review" in shown, "/omcd-reflect" in shown) == (False, False)


@pytest.mark.parametrize(
    ("ignored", "is_added"), [("", True), ("*.local.md", False), ("!CLAUDE.local.md", False)]
)
def test_a_new_local_file_is_excluded_unless_git_ignores_it(project, ignored, is_added):
    project.commit({".gitignore": ignored})
    [finding] = teach(project, TICKET | {"file": "CLAUDE.local.md"}).records
    assert (".git/info/exclude" in reflect(project, "apply", finding["id"]).out) == is_added
    assert ("CLAUDE.local.md" in project.git("status", "--porcelain")) == ignored.startswith("!")


def test_the_home_folder_is_a_tilde_in_lists_titles_and_rules(project, home):
    sentence = f"take the tools in {home}/bin and not those in {home}2"
    said(project, *[sentence] * 3)
    night(project)
    assert f"in ~/bin and not those in {home}2" in reflect(project, "said").out
    answer = lesson(sentence, title=f"Tools are in {home}/bin", rule=f"Use {home}/bin.")
    [finding] = teach(project, answer).records
    assert (finding["title"], finding["patch"]["new_text"][-11:]) == (
        "Tools are in ~/bin",
        "Use ~/bin.\n",
    )


def test_the_quotes_are_the_newest_and_all_different(project):
    sentences = [f"hand over ticket {number}" for number in range(7)]
    for age, sentence in enumerate([sentences[0], *sentences]):
        said(project, sentence, minutes=20 + 10 * age)
    night(project)
    [finding] = teach(project, lesson(*sentences)).records
    assert finding["evidence"] == sentences[:5]


def test_a_title_is_stored_as_one_short_line_with_no_secret(project):
    teach(project, TICKET | {"title": f"Uses\n{KEY} {'again ' * 50}"})
    stored = (store(project) / "findings.jsonl").read_text()
    title = json.loads(stored)["title"]
    assert KEY not in stored
    assert (title.startswith("Uses [redacted anthropic_key] again"), len(title)) == (True, 160)


@pytest.mark.parametrize(("rule", "expected"), [("Tell the channel.", 2), ("Hand it to QA.", 1)])
def test_a_later_lesson_of_the_same_sentences_replaces_only_its_like(project, rule, expected):
    teach(project, TICKET)
    teach(project, TICKET | {"title": "Say so", "rule": rule})
    assert len(opened(project)) == expected


def test_an_answer_ends_the_dispute_of_what_it_replaces(project, home):
    [finding] = teach(project, TICKET).records
    answer = {"findings": [], "disputes": [{"finding": finding["id"], "why": "Wrong team."}]}
    reflect(project, "add", write(home / "answer", answer))
    assert "disputed" not in teach(project, TICKET | {"rule": "Hand it to QS."}).records[0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("## Lessons\n\n- Be brief.\n", "\nTests\n-----\n\n- unit\n"),
        ("## Lessons ##\n\n- Be brief.\n", "\nTests\n=====\n\n- unit\n"),
        ("~~~\n## Lessons\n~~~\n\n## Lessons\n\n- Be brief.\n", ""),
    ],
)
def test_a_rule_finds_its_section_in_other_styles_of_markdown(project, before, after):
    project.commit({"CLAUDE.md": before + after})
    reflect(project, "apply", teach(project, TICKET).records[0]["id"])
    assert (project.path / "CLAUDE.md").read_text() == f"{before}- {TICKET['rule']}\n{after}"
