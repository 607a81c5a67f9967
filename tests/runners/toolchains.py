"""Tiny projects for build tools, and for the tools that run other runners in several packages.

They have the states of `projects.py`. A state's first word says how the run ends, and any further
words tell it from its neighbours. In a workspace, "red" has a red package and then a green one.
"""

import json

from tests.runners.projects import CARGO, JEST, VITEST, Runner, linted, python, suite, through

PYTEST = python("def test_NAME(): BODY")


def under(folder, files):
    return {f"{folder}/{path}": text for path, text in files.items()}


def workspace(target, script, states, **root):
    """Two packages, of which `kiln` is in each state and `shop` is green."""

    def package(name, files):
        manifest = {"name": name, "version": "1.0.0", "scripts": {target: script}}
        return under(f"packages/{name}", files | {"package.json": json.dumps(manifest)})

    def project(kiln, shop=states["green"]):
        return root | package("kiln", kiln) | package("shop", shop)

    return {state: project(files) for state, files in states.items()} | {
        "red then loud": project(states["red"], states["logs"]),
        "red last": project(states["green"], states["red"]),
        "empty": project(states["empty"], states["empty"]),
    }


PNPM = {"package.json": "{}", "pnpm-workspace.yaml": "packages: ['packages/*']"}
NPM = {
    "package.json": json.dumps(
        {"name": "works", "packageManager": "npm@11.0.0", "workspaces": ["packages/*"]}
    ),
    "package-lock.json": '{"lockfileVersion": 3, "packages": {}}',
}
TURBO = NPM | {"turbo.json": '{"tasks": {"test": {}}}'}
NX = NPM | {"nx.json": '{"neverConnectToCloud": true, "analytics": false}'}
TYPES = linted(
    "kiln.ts",
    "export const heat: number = 1;",
    "export const heat: number = 'cold';",
    broken={"kiln.ts": "", "tsconfig.json": '{"extends": "./missing.json"}'},
    warns={"error.ts": ""},
    **{"tsconfig.json": '{"compilerOptions": {"types": [], "lib": ["es5"]}}'},
)


def hooks(**entries):
    listed = [
        {"id": name, "name": name, "entry": entry, "language": "system", "types": ["python"]}
        for name, entry in entries.items()
    ]
    return {".pre-commit-config.yaml": json.dumps({"repos": [{"repo": "local", "hooks": listed}]})}


PRE_COMMIT = linted(
    "kiln.py",
    "heat = 1\n",
    "import os\n",
    broken={".pre-commit-config.yaml": "repos: 1"},
    warns={"kiln.py": "heat = 1\n"} | hooks(**{"no-error-left": "true", "ruff": "ruff check"}),
    **hooks(ruff="ruff check", syntax="python3 -m py_compile"),
)
PRE_COMMIT["red tests"] = PYTEST["red"] | hooks(tests="pytest", syntax="python3 -m py_compile")
PRE_COMMIT["red before tests"] = PYTEST["green"] | hooks(style="false", tests="pytest")

TOX_INI = """[tox]
env_list = kiln, shop
[testenv]
skip_install = true
allowlist_externals = pytest
commands = pytest -s {env_name}
"""
TOX = {
    state: {"tox.ini": TOX_INI}
    | under("kiln", files)
    | under("shop", files if state == "empty" else PYTEST["green"])
    for state, files in PYTEST.items()
}

POM = """<project>
<modelVersion>4.0.0</modelVersion>
<groupId>works</groupId><artifactId>NAME</artifactId><version>1</version>
<properties>
<maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target>
<project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
</properties>
<dependencies><dependency>
<groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
</dependency></dependencies>
<build><plugins>
<plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.0</version></plugin>
<plugin><artifactId>maven-compiler-plugin</artifactId><version>3.10.1</version></plugin>
<plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version></plugin>
<plugin><artifactId>maven-jar-plugin</artifactId><version>3.3.0</version></plugin>
</plugins></build>
</project>"""
PARENT_POM = """<project>
<modelVersion>4.0.0</modelVersion>
<groupId>works</groupId><artifactId>works</artifactId><version>1</version><packaging>pom</packaging>
<modules><module>kiln</module><module>shop</module></modules>
</project>"""
MAVEN_VERSION = "mvn --version | grep -o 'Apache Maven [0-9.]*'"
MAVEN_OPTIONS = {".mvn/maven.config": "--offline -Dmaven.repo.local=/usr/share/maven-repo"}
BUILD_GRADLE = """apply plugin: 'java'
dependencies {
    testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar')
}
test.testLogging.showStandardStreams = true"""
JUNIT = suite(
    "src/test/java/KilnTest.java",
    "@org.junit.Test public void NAME() { BODY }",
    passes="",
    fails="org.junit.Assert.assertEquals(1, 2);",
    logs='System.err.println("[ERROR] error: kiln is cold");',
    breaks="NoKiln kiln;",
    head="public class KilnTest {",
    foot="}",
) | {"empty": {}}
MAVEN = {
    state: files | MAVEN_OPTIONS | {"pom.xml": POM.replace("NAME", "kiln")}
    for state, files in JUNIT.items()
}


GRADLE = {state: files | {"build.gradle": BUILD_GRADLE} for state, files in JUNIT.items()}
GRADLE_VERSION = "gradle --version | grep ^Gradle"
GRADLE["green then no tests"] = (
    {"settings.gradle": "include 'kiln', 'shop'"}
    | under("kiln", GRADLE["green"])
    | under("shop", GRADLE["empty"])
)


def modules(kiln, shop):
    files = MAVEN_OPTIONS | {"pom.xml": PARENT_POM}
    for name, state in {"kiln": kiln, "shop": shop}.items():
        files |= under(name, JUNIT[state] | {"pom.xml": POM.replace("NAME", name)})
    return files


MAVEN_MODULES = {
    "green": modules("green", "green"),
    "green then no tests": modules("green", "empty"),
    "red": modules("red", "green"),
    "red after no tests": modules("empty", "red"),
    "outside": modules("outside", "green"),
}
DOTNET_PROJECT = """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
</PropertyGroup></Project>"""
NO_PACKAGE_SOURCES = "<configuration><packageSources><clear/></packageSources></configuration>"
# Turbopack reads nothing outside its root, and node_modules is a link to another folder.
NEXT_CONFIG = "module.exports = { turbopack: { root: '/' } }"
LAYOUT = (
    "export default function Layout({ children }) { return <html><body>{children}</body></html> }"
)


def page(body):
    return f"export default function Page() {{ {body}; return <p>kiln</p> }}"


TOOLCHAINS = {
    "pnpm": Runner(
        "pnpm -r test", "pnpm --version", workspace("test", "vitest run", VITEST, **PNPM)
    ),
    "pnpm-run": Runner("pnpm test", "pnpm --version", through("jest", JEST)),
    "pnpm-no-bail": Runner(
        "pnpm -r --no-bail --workspace-concurrency=1 test",
        "pnpm --version",
        workspace("test", "jest", JEST, **PNPM),
    ),
    "pnpm-typecheck": Runner(
        "pnpm -r typecheck", "pnpm --version", workspace("typecheck", "tsc --noEmit", TYPES, **PNPM)
    ),
    "npm-workspaces": Runner(
        "npm test --workspaces", "npm --version", workspace("test", "jest", JEST, **NPM)
    ),
    "turbo": Runner(
        "turbo run test", "turbo --version", workspace("test", "vitest run", VITEST, **TURBO)
    ),
    "turbo-continue": Runner(
        "turbo run test --continue --concurrency=1",
        "turbo --version",
        workspace("test", "jest", JEST, **TURBO),
    ),
    "nx": Runner(
        "nx run-many -t test --parallel=1",
        "node -p \"require('nx/package.json').version\"",
        workspace("test", "jest", JEST, **NX),
    ),
    "pre-commit": Runner(
        "pre-commit run --all-files", "pre-commit --version", PRE_COMMIT, "git init -q && git add ."
    ),
    "tox": Runner("tox", "tox -q --version | tail -1 | cut -d ' ' -f 1", TOX),
    "make": Runner(
        "make test",
        "make --version",
        {state: files | {"Makefile": "test:\n\tpytest -s\n"} for state, files in PYTEST.items()},
    ),
    "cargo-fmt": Runner(
        "cargo fmt --check",
        "cargo fmt --version",
        {
            state: CARGO["empty"] | {"src/lib.rs": text}
            for state, text in {"green": "fn fire() {}\n", "red": "fn fire(){}\n"}.items()
        },
    ),
    "nextest": Runner("cargo nextest run", "cargo nextest --version", CARGO),
    "maven": Runner("mvn test", MAVEN_VERSION, MAVEN),
    "maven-quiet": Runner("mvn -q test", MAVEN_VERSION, MAVEN),
    "maven-package": Runner("mvn package", MAVEN_VERSION, {"green without tests": MAVEN["empty"]}),
    "maven-modules": Runner("mvn test --fail-at-end", MAVEN_VERSION, MAVEN_MODULES),
    "gradle": Runner("gradle test --offline --no-daemon", GRADLE_VERSION, GRADLE),
    "gradle-build": Runner(
        "gradle build --offline --no-daemon",
        GRADLE_VERSION,
        {"green without tests": GRADLE["empty"]},
    ),
    "dotnet-build": Runner(
        "dotnet build",
        "dotnet --version",
        linted(
            "Kiln.cs",
            "public class Kiln { public int Heat = 1; }",
            'public class Kiln { public int Heat = "cold"; }',
            broken={"kiln.csproj": "<Project"},
            warns={"Kiln.cs": "public class Kiln { void Fire() { int error; } }"},
            **{"kiln.csproj": DOTNET_PROJECT, "nuget.config": NO_PACKAGE_SOURCES},
        ),
    ),
    "rubocop": Runner(
        "rubocop",
        "rubocop --version",
        linted(
            "kiln.rb",
            "# frozen_string_literal: true\n\nputs 1\n",
            "heat = 1\n",
            broken={".rubocop.yml": "No/Kiln:\n  Enabled: true\n"},
            warns={"error.rb": "# frozen_string_literal: true\n", ".rubocop.yml": ""},
            **{".rubocop.yml": "AllCops:\n  NewCops: disable\n"},
        ),
    ),
    "rubocop-fix": Runner(
        "rubocop -A",
        "rubocop --version",
        {
            state: {"kiln.rb": text, ".rubocop.yml": "AllCops:\n  NewCops: disable\n"}
            for state, text in {"green": "puts( 1 )\n", "red": "$heat = 1\n"}.items()
        },
    ),
    "next": Runner(
        "next build",
        "next --version",
        {
            state: {"package.json": "{}", "app/layout.js": LAYOUT, "next.config.js": NEXT_CONFIG}
            | files
            for state, files in {
                "green": {"app/page.js": page("")},
                "red": {"app/page.js": page("const = 1")},
                "red types": {"app/page.tsx": page("const heat: number = 'cold'")},
                "red page": {"app/page.js": page("throw new Error('kiln is cold')")},
                "outside": {"app/page.js": page(""), "next.config.js": "require('no-kiln')"},
                "logs": {"app/page.js": page("console.error('error: kiln is cold')")},
            }.items()
        },
    ),
}
