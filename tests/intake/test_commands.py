import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightcrew.intake.commands import Command, Verb, has_command, parse


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("/agent", Command()),
        ("/Agent fix this", Command(instruction="fix this")),
        ("/agent\r\n\r\nfix the parser", Command(instruction="fix the parser")),
        ("Thanks!\n/agent: go\n- a", Command(instruction="go\n- a")),
        ("- a\n- b\n/agent go", Command(instruction="go")),
        ('<img src="a.png">\n/agent go', Command(instruction="go")),
        ("> /agent stop\n\n```\n/agent help\n```\n/agent go", Command(instruction="go")),
        ("/agent stop", Command(Verb.STOP)),
        ("/agent Stop.\nWrong issue", Command(Verb.STOP, "Wrong issue")),
        ("/agent stop the leak", Command(instruction="stop the leak")),
        ("/agent retry", Command(Verb.RETRY)),
        ("/agent status", Command(Verb.STATUS)),
        ("/agent help", Command(Verb.HELP)),
        ("/agent plan a cache", Command(Verb.PLAN, "a cache")),
        ("/agent planets are misplaced", Command(instruction="planets are misplaced")),
        ("/agent budget $7.50", Command(Verb.BUDGET, budget_usd=7.5)),
        ("/agent budget page is slow", Command(instruction="budget page is slow")),
        ("/agent --model a:b --base=`v1.x` go", Command(Verb.WORK, "go", "a:b", "v1.x")),
        ("/agent plan —budget 2 go", Command(Verb.PLAN, "go", budget_usd=2)),
        ("/agent add a --force flag", Command(instruction="add a --force flag")),
    ],
)
def test_commands(body, command):
    assert parse(body) == command


@pytest.mark.parametrize(
    "body",
    [
        *("/agentic", "/agent/config.py", "use /agent here", "`/agent`", "`a\n/agent b`"),
        *("```\n/agent\n```", "~~~\n/agent", "    /agent", "> /agent", "> quoted\n/agent"),
        *("<!-- /agent -->", "<!--\n/agent\n-->", "a <!--\n/agent go\n-->", "<div><!--\n\n/agent"),
        *("<pre>\n/agent\n</pre>", "<blockquote>\n\n/agent\n\n</blockquote>", '[a]: b "\n/agent "'),
    ],
)
def test_what_is_not_a_command(body):
    assert parse(body) is None


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--modle x", "`--modle` is not an option"),
        ("--model", "needs a value"),
        ("--base --model x", "`--base` needs a value"),
        *((bad, "above zero") for bad in ("budget", "budget 0", "budget -5", "--budget nan")),
        ("budget 1e999", "above zero"),
    ],
)
def test_mistakes_are_explained(line, words):
    assert words in parse(f"/agent {line}").mistake


pieces = [
    "/agent",
    " ",
    "\n",
    "\r",
    "`",
    "```",
    ">",
    "<!--",
    "-->",
    "--model",
    "plan",
    "budget",
    "1",
]
texts = st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=12).map("".join)


@given(texts)
def test_the_receiver_and_intake_agree(body):
    assert has_command(body) is (parse(body) is not None)


@given(texts)
def test_nothing_in_a_quote_or_a_fence_is_a_command(body):
    lines = body.replace("\r", "\n").split("\n")
    assert parse("\n".join(f"> {line}" for line in lines)) is None
    assert parse(f"{'~' * 50}\n{body}\n{'~' * 50}") is None


@given(texts)
def test_later_lines_never_change_a_command(later):
    assert parse(f"/agent --budget 2 stop it\n{later}")._replace(instruction="") == Command(
        budget_usd=2
    )
