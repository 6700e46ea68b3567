name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    name: ${{ matrix.os }}, mcp ${{ matrix.mcp }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        mcp: [1, 2]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.11"
      - name: Postgres, for the test of the example service
        if: runner.os == 'Linux'
        run: sudo apt-get update -qq && sudo apt-get install -y -qq postgresql
      - name: All tests, on the locked versions
        if: matrix.mcp == 1
        run: uv run --locked pytest
      - name: The MCP, command-line and service tests, on MCP SDK 2
        if: matrix.mcp == 2
        shell: bash
        run: |
          uv venv
          uv pip install --editable . --group test "langchain[mcp]" "mcp>=2"
          uv run --no-sync pytest tests/mcp tests/cli tests/flows/test_bare_client.py \
            tests/flows/test_real_servers.py tests/flows/test_service.py
