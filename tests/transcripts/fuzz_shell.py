"""Feeds the shell reader random commands: `python -m tests.transcripts.fuzz_shell SEED COUNT`.

It runs as a process of its own, since a fault in the parser's C code kills the interpreter.
Each command's number is printed first, so the last number names the culprit.
"""

import random
import sys

from omcd.transcripts import shell
from omcd.transcripts.checks import purpose_of

PIECES = [
    *"{}()[]<>|&;$`'\"\\!#*?@+-=~/:,. \t\r\n\0",
    *("&&", "||", "|&", ";;", "..", "{1..", "${", "$(", "$((", "))", "[[ ", " ]]", " =~ ", "<("),
    *("<<", "<<-", "<<<", "<<E\n", "<<'E'\n", "\nE\n", "2>&1", "a=", "a=(", "${a/", "${a:-", "@("),
    *("if ", "; then ", "; fi", "for a in ", "; do ", "; done", "case a in ", " esac", "f() "),
    *("a", "1", "a|", "a ", "pytest ", "sleep 1", "sh -c ", "set -e", "git commit", "env "),
    *"é\u0100\u2028\u3000\ud800\ufeff\U0001f600\U000c1000\U000f0001\U0010ffff",
]


def command(seed, number):
    """A few pieces of shell syntax. In one command of 20, some are repeated many times."""
    chance = random.Random(f"{seed} {number}")

    def pieces(most):
        return "".join(chance.choices(PIECES, k=chance.randint(0, most)))

    repeated = pieces(4) * chance.choice((150, 300, 1100)) if number % 20 == 0 else ""
    return pieces(8) + repeated + pieces(8)


def read(text):
    shell.sleeps(text)
    shell.simple_commands(text)
    purpose_of(text)


if __name__ == "__main__":
    for each in range(int(sys.argv[2])):
        print(each, flush=True)
        read(command(sys.argv[1], each))
