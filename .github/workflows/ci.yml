# This workflow has not been run yet. It has been checked with actionlint.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
        python: ["3.11", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      PYTHON: python
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Everything
        if: runner.os == 'Linux'
        run: |
          # The end-to-end tests need user namespaces, which Ubuntu restricts.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          .ci/run
      - name: The tests that need no Linux namespaces
        if: runner.os == 'macOS'
        run: |
          # With CI set, a test that lacks a tool fails instead of skipping.
          unset CI
          tests/quick
