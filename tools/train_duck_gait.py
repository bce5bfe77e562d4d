"""Remake sim/open-duck-gait.onnx: a gait for a Duck with weak motors or healthy ones. See docs/duck-gait.md.

python tools/train_duck_gait.py         # train, and write the file
python tools/train_duck_gait.py FOLDER  # only write the file, from a training that has ended
"""

import argparse
from pathlib import Path

import robot_bridge
from robot_bridge.files import shipped
from robot_bridge.policy.writing import embed_contract

NAME = "Example gait, tried in simulation only"


def train():
    result = robot_bridge.train("walk", robot="open-duck", vary="torque_limit=1.4..1.9", minutes=10, seed=1)
    print(f"{result.verdict}: {result.reason}")
    return Path(result.policy).parent


def write_gait(folder, out):
    policy = folder / "policy.onnx"
    contract = robot_bridge.load_policy(policy).contract.model_copy(update={"name": NAME})
    embed_contract(policy, contract, out, overwrite=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--out", type=Path, default=shipped("sim", "open-duck-gait.onnx"))
    args = parser.parse_args()
    write_gait(args.folder or train(), args.out)
