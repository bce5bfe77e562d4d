"""How far Duck policies walk in 5 s under each convention on which upstream's programs disagree.

Usage: python tools/duck_conventions.py POLICY.onnx...
"""

import sys
from pathlib import Path

import numpy as np

from robot_bridge import api
from robot_bridge.policy.builtin import built_in
from robot_bridge.policy.contract import Contract

SEEDS = (1, 2, 3)
TRAINED = built_in("open-duck-walk")


def with_term(kind: str, **changes: object) -> Contract:
    terms = tuple(term.model_copy(update=changes) if term.kind == kind else term for term in TRAINED.observations)
    return TRAINED.model_copy(update={"observations": terms})


CONVENTIONS = {
    "built in": TRAINED,
    "accelerometer x + 1.3": with_term("accelerometer", offset=(1.3, 0, 0)),
    "current action history": with_term("past_action", delay=0),
    "no slew limit": TRAINED.model_copy(update={"action": TRAINED.action.model_copy(update={"speed_limit": None})}),
    "head at P 30": TRAINED.model_copy(update={"settings": {"*": TRAINED.settings["*"]}}),
}


def main(*policies: str) -> None:
    print(f"{'mean cm (falls)':24}", *(f"{Path(policy).stem:>18}" for policy in policies))
    for name, contract in CONVENTIONS.items():
        cells = []
        for policy in policies:
            options = {"contract": contract, "command": {"vx": 0.15}, "duration": 5, "record": False}
            runs = [api.run(policy, f"sim://open-duck?seed={seed}", **options) for seed in SEEDS]
            cells.append(f"{100 * np.mean([run.distance_m for run in runs]):.0f} ({sum(run.fell for run in runs)})")
        print(f"{name:24}", *(f"{cell:>18}" for cell in cells), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
