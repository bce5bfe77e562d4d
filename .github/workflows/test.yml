name: test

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
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make test-all
      - run: make demo

  windows:
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --editable ".[dev]"
      # The other tests need a pseudo-terminal, or POSIX signals.
      - run: >-
          pytest tests/test_other_systems.py tests/motion tests/policy tests/logs tests/stored tests/checkpoints
          tests/runtime/test_stopping.py tests/follower/test_follower.py tests/camera/test_capture.py
      - run: robot-bridge demo

  lerobot:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install uv && uv pip install --system --torch-backend cpu torch torchvision
      - run: pip install ./lerobot_plugin "lerobot[core-scripts,feetech,training]"
      - run: python tools/check_lerobot.py
