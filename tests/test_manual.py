"""Runs the commands and examples of each page, in order, in a folder of its own.

A command that needs hardware, takes minutes, or reads a file in READERS_OWN is only parsed, and of such a Python
example only the imports are run. Any other missing input fails the test.
"""

import ast
import re
import runpy
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
import typer

from robot_bridge.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAM = typer.main.get_command(app)
NEEDS_A_PORT = {"identify", "run", "doctor", "setup", "calibrate", "release", "hardware-check"}
OUTPUTS = ("--out", "--record", "--write", "--embed")
SLOW = {"--watch", "--video", "--widths", "--seeds", "--minutes"}  # Their own tests cover these.
SLOW_PAGES = {"excitation.md", "first-hour-so101.md", "first-hour-duck.md", "duck-gait.md"}
DEMOS_OWN = ["identify", "--port", "sim://so101?seed=1", "--out"]

# What a page's text asks the reader to bring, or what one of its examples that is not run would have made.
READERS_OWN = {
    "adding-a-robot.md": {"crane.toml"},
    "audit.md": {"scene.xml"},
    "cameras.md": {"act.onnx"},
    "contracts.md": {"c.json"},
    "evaluate.md": {"profile.json", "BEST_WALK_ONNX.onnx"},
    "first-hour-so101.md": {
        "~/.cache/huggingface/lerobot/YOUR_NAME/YOUR_DATASET",
        "outputs/train/my_act/",
        "act.onnx",
    },
    "guard.md": {"policy.onnx"},
    "isaac-lab.md": {"logs/rsl_rl/lift/RUN"},
    "lerobot.md": {"out/lerobot-1.mcap", "out/lerobot-40.mcap", "outputs/train/my_act/"},
    "measuring-a-walk.md": {"walk.mcap"},
    "tasks.md": {"policy.onnx"},
    "train.md": {"profile.json", "gait/policy.onnx"},
    "training.md": {"scene.xml", "checkpoints/", "walk.mcap", "trained.onnx", "policy.onnx", "reach.mcap"},
    "tune.md": {"profile.json"},
}
# The reader's files for which the demo's can stand, with the demo's name for each.
FROM_THE_DEMO = {
    "contracts.md": {"policy.onnx": "policy.onnx"},
    "safety.md": {"demo/policy.onnx": "policy.onnx"},
    "training.md": {"arm/profile.json": "profile.json", "arm/ranges.json": "ranges.json", "mine.xml": "model.xml"},
}
# The first-hour pages name a real port and upstream's policy, and end by saying what to rehearse with in their place.
REHEARSED_WITH = {
    "first-hour-so101.md": {"/dev/ttyACM0": "sim://so101"},
    "first-hour-duck.md": {
        "/dev/ttyACM0 --record-only": "sim://open-duck?stand=1 --record-only",
        "/dev/ttyACM0": "sim://open-duck",
        "BEST_WALK_ONNX_2.onnx": "sim/open-duck-gait.onnx",
    },
}


def blocks(page):
    """A `py` block is a sketch, which needs a device or a library of the reader's."""
    text = page.read_text()
    for real, stand_in in REHEARSED_WITH.get(page.name, {}).items():
        text = text.replace(real, stand_in)
    return re.findall(r"^ *```(sh|python|py)\n(.*?)^ *```", text, re.M | re.S)


def commands_in(code):
    """Each robot-bridge command's arguments, and the exit status that its comment states."""
    for line in code.replace("\\\n", " ").splitlines():
        words, stated = shlex.split(line, comments=True), re.search(r"# exits with (\d)", line)
        if words[:1] == ["robot-bridge"]:
            yield words[1:], int(stated[1]) if stated else 0


def can_run(words, readers_own):
    is_emulated = any(word.startswith("sim://") for word in words)
    needs_hardware = words[0] in NEEDS_A_PORT and "--log" not in words and not is_emulated
    inputs = {word.removeprefix("sim://") for before, word in pairwise(words) if before not in OUTPUTS}
    changes_this_computer = "--install" in words
    return not (needs_hardware or changes_this_computer or SLOW & set(words) or inputs & readers_own)


def parse(name, *arguments):
    PROGRAM.commands[name].make_context(name, list(arguments))


def run_imports(code):
    imports = [line for line in ast.parse(code).body if "robot_bridge" in getattr(line, "module", "")]
    exec(ast.unparse(imports), {})


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.slow] * (page.name in SLOW_PAGES)) for page in PAGES if blocks(page)],
    ids=lambda page: page.name,
)
def test_a_pages_examples_work(page, cli, demo_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "sim", "sim")
    for name, demos_name in FROM_THE_DEMO.get(page.name, {}).items():
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(demo_folder / demos_name, name)
    readers_own = READERS_OWN.get(page.name, set())
    for language, code in blocks(page):
        if language == "sh":
            for words, status in commands_in(code):
                if (words[0] == "demo" and "--robot" not in words) or words[:-1] == DEMOS_OWN:
                    shutil.copytree(demo_folder, words[-1] if "--out" in words else "out/demo-1")
                elif can_run(words, readers_own):
                    cli(*words, status=status)
                else:
                    parse(*words)
        elif language == "py" or any(f'"{name}"' in code for name in readers_own):
            run_imports(code)
        else:
            exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_python_reference_matches_the_docstrings():
    tool = runpy.run_path(str(ROOT / "tools" / "write_python_reference.py"))
    is_current = tool["PAGE"].read_text(encoding="utf-8") == tool["reference"]()
    assert is_current, "Run: python tools/write_python_reference.py"
