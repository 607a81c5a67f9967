"""Tiny projects for real test runners, linters and compilers. `record.py` runs them.

Each runner gets a project in each of five states:

- green: all is well.
- red: one test or rule fails.
- outside: something breaks outside any test, such as an import or the runner's settings.
- logs: all is well, but the output has the word "error".
- empty: there is nothing to test or lint.
"""

from typing import NamedTuple


class Runner(NamedTuple):
    command: str
    version: str  # The command that prints its version.
    states: dict[str, dict[str, str]]  # The files of each project.
    setup: str = "true"  # The command that prepares a project.


def suite(path, test, passes, fails, logs, breaks, head="", foot="", **common):
    """The projects of a test runner. `test` is the text of one test, with NAME and BODY to fill."""

    def project(*bodies, outside=""):
        named = (test.replace("NAME", f"case{number}") for number in range(len(bodies)))
        tests = (text.replace("BODY", body) for text, body in zip(named, bodies, strict=True))
        return common | {path: "\n".join((head, *tests, outside, foot))}

    return {
        "green": project(passes, passes, passes),
        "red": project(passes, fails, passes),
        "outside": project(passes, passes, outside=breaks),
        "logs": project(passes, logs, passes),
        "empty": project(),
    }


def linted(path, good, bad, broken, warns, **common):
    return {
        "green": common | {path: good},
        "red": common | {path: bad},
        "outside": common | broken,
        "logs": common | warns,
        "empty": common,
    }


def javascript(path, head="", test="test('NAME', () => { BODY });", **common):
    return suite(
        path,
        test,
        passes="",
        fails="throw new Error('kiln is cold');",
        logs="console.error('error: kiln is cold'); console.log(new Error('1 failed firing'));",
        breaks="throw new Error('no kiln');",
        head=head,
        **{"package.json": '{"name": "kiln", "version": "1.0.0"}'} | common,
    )


def python(test, head=""):
    logs = "print('error: kiln is cold'); print('ERROR 1 failed firing')"
    return suite("test_kiln.py", test, "pass", "assert 1 == 2", logs, "import no_kiln", head)


def ruby(path, test, head, foot):
    logs = "warn 'error: kiln is cold'"
    return suite(path, test, "1", "raise 'kiln is cold'", logs, "require 'no_kiln'", head, foot)


def through(script, states):
    """The same projects, with a package script called `test`."""
    package = f'{{"name": "kiln", "version": "1.0.0", "scripts": {{"test": "{script}"}}}}'
    return {state: files | {"package.json": package} for state, files in states.items()}


VITEST = javascript("kiln.test.js", "import { test } from 'vitest';")
VITEST["outside"] = VITEST["green"] | {
    "late.test.js": "import { test } from 'vitest';\n"
    "test('late', async () => { Promise.reject(new Error('no kiln'));"
    " await new Promise((done) => setTimeout(done, 50)); });"
}
VITEST["empty"] = {"package.json": "{}"}
JEST = javascript("kiln.test.js")
JEST["outside"] = JEST["green"] | {"broken.test.js": "require('no-kiln');"}
JEST["empty"] = {"package.json": "{}"}
BUN = javascript("kiln.test.js", "import { test } from 'bun:test';")
GO = suite(
    "kiln_test.go",
    "func Test_NAME(t *testing.T) { BODY }",
    passes="",
    fails='t.Fatal("kiln is cold")',
    logs='t.Log("error: kiln is cold"); println("error: kiln is cold")',
    breaks="var _ = noKiln",
    head='package kiln\nimport "testing"\nvar _ testing.T',
    **{"go.mod": "module kiln\ngo 1.20\n", "glaze/glaze.go": "package glaze\n"},
)
CARGO = suite(
    "src/lib.rs",
    "#[test] fn NAME() { BODY }",
    passes="",
    fails="assert_eq!(1, 2);",
    logs='eprintln!("error: kiln is cold");',
    breaks="use no_kiln;",
    **{"Cargo.toml": '[package]\nname = "kiln"\nversion = "1.0.0"\nedition = "2021"\n'},
)
ESLINT_RULES = "export default [{ rules: { 'no-undef': 'error', 'no-unused-vars': 'warn' } }];"

RUNNERS = {
    "pytest": Runner("pytest -s", "pytest --version", python("def test_NAME(): BODY")),
    "unittest": Runner(
        "python3 -m unittest",
        "python3 --version",
        python("class TestNAME(unittest.TestCase):\n    def test(self): BODY", "import unittest"),
    ),
    "vitest": Runner("vitest run", "vitest --version", VITEST),
    "jest": Runner("jest", "jest --version", JEST),
    "npm": Runner("npm test", "npm --version", through("jest", JEST)),
    "mocha": Runner(
        "mocha", "mocha --version", javascript("test/kiln.js", test="it('NAME', () => { BODY });")
    ),
    "node": Runner(
        "node --test",
        "node --version",
        javascript("kiln.test.js", "const { test } = require('node:test');")
        | {"empty": {"package.json": "{}"}},
    ),
    "bun": Runner("bun test", "bun --version", BUN),
    "bun-run": Runner("bun run test", "bun --version", through("bun test", BUN)),
    "playwright": Runner(
        "playwright test",
        "playwright --version",
        javascript("kiln.spec.js", "const { test } = require('@playwright/test');"),
    ),
    "go": Runner("go test ./...", "go version", GO),
    "go-verbose": Runner("go test -v ./...", "go version", GO),
    "cargo": Runner("cargo test -- --nocapture", "cargo --version", CARGO),
    "rspec": Runner(
        "rspec",
        "rspec --version",
        ruby("spec/kiln_spec.rb", "it('NAME') { BODY }", "RSpec.describe 'kiln' do", "end"),
    ),
    "minitest": Runner(
        "ruby -Itest test/kiln_test.rb",
        "ruby --version",
        ruby(
            "test/kiln_test.rb",
            "def test_NAME; BODY; end",
            "require 'minitest/autorun'\nclass KilnTest < Minitest::Test",
            "end",
        ),
    ),
    "ruff": Runner(
        "ruff check .",
        "ruff --version",
        linted(
            "kiln.py",
            "heat = 1\n",
            "import os\n",
            broken={"ruff.toml": "line-length = 'long'"},
            warns={"error.py": "heat = 1  # noqa: error\n"},
        ),
    ),
    "mypy": Runner(
        "mypy .",
        "mypy --version",
        linted(
            "kiln.py",
            "heat: int = 1\n",
            "heat: int = 'cold'\n",
            broken={"kiln.py": "def (:\n"},
            warns={"error.py": "reveal_type(OSError('error'))\n"},
        ),
    ),
    "tsc": Runner(
        "tsc --noEmit",
        "tsc --version",
        linted(
            "kiln.ts",
            "export const heat: number = 1;",
            "export const heat: number = 'cold';",
            broken={"kiln.ts": "", "tsconfig.json": '{"extends": "./missing.json"}'},
            warns={"error.ts": "", "tsconfig.json": '{"compilerOptions": {"listFiles": true}}'},
            **{"tsconfig.json": "{}"},
        ),
    ),
    "eslint": Runner(
        "eslint .",
        "eslint --version",
        linted(
            "kiln.js",
            "export const heat = 1;",
            "export const heat = cold;",
            broken={"eslint.config.mjs": "import 'no-kiln';"},
            warns={"kiln.js": "const error = 1;"},
            **{"eslint.config.mjs": ESLINT_RULES},
        ),
    ),
    "biome": Runner(
        "biome lint .",
        "biome --version",
        linted(
            "kiln.js",
            "export const heat = 1;\n",
            "debugger;\n",
            broken={"biome.json": '{"linter": 1}'},
            warns={"kiln.js": "const error = 1;\n"},
        ),
    ),
}
