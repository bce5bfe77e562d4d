"""Make the virtual environments of the optional trainer tests: about 4 GB, or more with a CUDA build of PyTorch.

Usage: python tools/trainer_environments.py FOLDER
Then:  ROBOT_BRIDGE_TRAINERS=FOLDER pytest tests/export/trainers
"""

import subprocess
import sys
import venv
from pathlib import Path

TORCH = "torch==2.13.0"
INSTALLS = {
    "mujoco33": [["mujoco==3.3.*"]],
    "mjx": [["jax", "mujoco-mjx"]],
    "mjlab": [[TORCH], [TORCH, "mjlab==1.6.0"]],
    # Isaac Lab's classes import with these few packages. Its simulator is not installed.
    "isaaclab": [
        [
            TORCH,
            "mujoco",
            "numpy",
            "warp-lang",
            "lazy_loader",
            "gymnasium",
            "prettytable",
            "pyyaml",
            "packaging",
            "trimesh",
            "scipy",
        ],
        ["--no-deps", "--ignore-requires-python", "isaaclab==3.0.0"],
    ],
}


def main(folder: str) -> None:
    for name, installs in INSTALLS.items():
        print(f"Installing {name}...", flush=True)
        venv.create(Path(folder, name), with_pip=True)
        for packages in installs:
            subprocess.run([Path(folder, name, "bin/pip"), "install", "--quiet", *packages], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
