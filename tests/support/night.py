"""Runs of a night, for the tests of what a person reads in the morning."""

from tests.support.records import EXIT, billed, call, prompt, reply, result
from tests.support.world import stamp

GAVE_UP = (
    "Here is what became of the nine reports, in the order in which the ticket lists them, with"
    " the commands that I used to compare each of them with the figures in the old warehouse.\n\n"
    "- Reports 1 to 3 are **ported**, and return a List<Row>.\n\n"
    "I could not port the other six: the warehouse rejects my login."
)


def run(project, session, *last, task="Port the reports", began=200, ended=40, usd=1):
    """A run with a call every ten minutes, which then ends on these records."""
    steps = [(began, prompt(task))]
    minutes = range(began, ended, -10)
    for at in minutes:
        step = call(f"c{at}", command=f"step {at}")
        tokens = int(usd * 40_000 / len(minutes))
        steps += [(at, billed(step, output_tokens=tokens)), (at, result(f"c{at}", f"at {at}"))]
    steps += [(ended, record) for record in last]
    project.transcript([r | {"timestamp": stamp(at)} for at, r in steps], ended, session)


def checked(output, text="Done."):
    """The end of a run that has run its tests, replied and exited."""
    is_red = "failed" in output
    output = f"Exit code 1\n{output} in 2.10s" if is_red else f"{output} in 2.10s"
    tests = call("t", command="pytest"), result("t", output, is_error=is_red)
    return [*tests, reply(text), EXIT]
