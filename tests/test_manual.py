"""Runs the commands and examples of each page, in order, in a folder of its own.

An example is left out if it needs hardware, another program, or a file of the reader's own.
"""

import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_A_PORT = {"identify", "run", "doctor", "setup", "calibrate", "release", "hardware-check"}
INPUTS = re.compile(r"\.(onnx|json|mcap|xml|py|toml)$|/$")
OUTPUTS = ("--out", "--record", "--write", "--embed")
SLOW = ("--watch", "--video", "--widths")  # Their own tests cover these.


def blocks(page):
    return re.findall(r"^ *```(sh|python)\n(.*?)^ *```", page.read_text(), re.M | re.S)


def can_run(words):
    if words[0] in NEEDS_A_PORT and "--log" not in words and not any(word.startswith("sim://") for word in words):
        return False
    files = [word for before, word in pairwise(words) if INPUTS.search(word) and before not in OUTPUTS]
    return all(Path(file.removeprefix("sim://").split("=")[-1]).exists() for file in files) and not set(SLOW) & set(
        words
    )


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_a_pages_examples_work(page, cli, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "sim", "sim")
    for language, code in blocks(page):
        if language == "python":
            if all(Path(file).exists() for file in re.findall(r'\("([^":]+\.\w+)"', code)):
                exec(code, {})
            continue
        for line in map(str.strip, code.replace("\\\n", " ").splitlines()):
            words = shlex.split(line, comments=True)
            if words[:2] == ["robot-bridge", "demo"] and "--robot" not in words:
                shutil.copytree(demo_folder, words[-1] if "--out" in words else "out/demo-1")
            elif words[:1] == ["robot-bridge"] and can_run(words[1:]):
                status = re.search(r"# exits with (\d)", line)
                cli(*words[1:], status=int(status[1]) if status else 0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
