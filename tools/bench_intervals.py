"""Do the 90 % intervals hold? Identifies emulated arms whose true values are half to twice the priors.

Half of the arms have the model's link masses and are fitted with `exact_masses`; the others' masses are wrong.
Across both halves, arms take turns to have timing jitter, cogging, or friction of a shape that the law lacks.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from robot_bridge import api
from robot_bridge.api._fitting import EXACT_MASS_SPREAD
from robot_bridge.emulator.emulator import Emulator
from robot_bridge.errors import BridgeError
from robot_bridge.identify.fit.pipeline import fit_logs
from robot_bridge.logs.load import load_logs
from robot_bridge.outputs import write_result
from robot_bridge.profile.parameters import CORE_PARAMETERS
from robot_bridge.profile.profile import Estimate, assumed_profile
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot

EFFECTS = ("none", "jitter", "cogging", "friction shape", "none")


def true_params(seed):
    rng = np.random.default_rng(seed)
    params = typical_params(load_robot("so101"))

    def factor():
        return np.clip(2 ** (rng.uniform(-1, 1) + rng.uniform(-0.2, 0.2, 6)), 0.5, 2)

    strength = factor()
    params = params.changed("stiffness", strength, "scale")
    params = params.changed("torque_limit", strength * rng.uniform(0.85, 1.03), "scale")
    for name in ("damping", "friction", "armature", "load_friction", "drive_friction", "breakaway", "backlash"):
        params = params.changed(name, factor(), "scale")
    params = params.changed("delay", rng.uniform(0.001, 0.015) + rng.uniform(0, 0.002, 6))
    params = params.changed("zero_offset", rng.uniform(-0.03, 0.03, 6))
    if seed % 2:
        everywhere = rng.normal(0, 0.05)
        params = replace(
            params, link_mass={link: np.exp(everywhere + rng.normal(0, 0.08)) for link in params.robot.links}
        )
    return params


def record(params, effect, folder):
    masses = {link: Estimate(value=m, low=m, high=m, source="prior") for link, m in params.link_mass.items()}
    write_result(folder / "truth.json", assumed_profile(params).model_copy(update={"link_mass": masses}))
    emulator = Emulator.from_url(f"sim://so101?profile={folder / 'truth.json'}")
    servos, friction = emulator.body.sim.servos[0], params.servos["friction"]

    def disturb(_):
        if effect == "cogging":
            servos["torque_bias"] = 0.2 * friction * np.sin(40 * servos["position"])
        elif effect == "friction shape":
            servos["friction"] = friction * (1 + 0.25 * np.sin(9 * servos["position"]) + 0.02 * servos["speed"] ** 2)

    emulator.watchers.append(disturb)
    api.record(emulator, out=folder / "recording.mcap")


def identify(seed, root):
    """For each core parameter and joint: whether the interval covers the truth, the error, and the half-width."""
    params, effect, folder = true_params(seed), EFFECTS[seed % len(EFFECTS)], root / str(seed)
    try:
        if not (folder / "recording.mcap").exists():
            record(params, effect, folder)
        (log,) = load_logs(folder / "recording.mcap")
        if effect == "jitter":
            jitter = np.random.default_rng(seed).uniform(-0.002, 0.002, len(log.t))
            log = replace(log, t=log.t + jitter - jitter[0], goal_t=log.goal_t + jitter - jitter[0])
        profile = fit_logs([log], mass_spread=1 if seed % 2 else EXACT_MASS_SPREAD).profile
    except BridgeError as error:
        print(f"arm {seed} was not identified: {error}")
        return np.full((3, len(CORE_PARAMETERS), 6), np.nan)
    truth = np.array([params.servos[name] for name in CORE_PARAMETERS])
    value, low, high = (
        np.array([[getattr(joint[name], part) for joint in profile.joints.values()] for name in CORE_PARAMETERS])
        for part in ("value", "low", "high")
    )
    scale = np.where(np.array(CORE_PARAMETERS)[:, None] == "delay", 1000, 100 / truth)
    return np.array([(low <= truth) & (truth <= high), (value - truth) * scale, (high - low) / 2 * scale])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the recordings")
    options = parser.parse_args()
    seeds = np.arange(options.first_seed, options.first_seed + options.arms)
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        results = np.array(Parallel(options.jobs)(delayed(identify)(int(seed), root) for seed in seeds))
        np.save(root / "results.npy", results)
    known = seeds % 2 == 0
    print("parameter     coverage  (masses known, wrong)  median error (known, wrong)  half-width (known, wrong)")
    for k, name in enumerate(CORE_PARAMETERS):
        covered, error, width = results[:, :, k].swapaxes(0, 1)
        unit = "ms" if name == "delay" else "%"
        halves = [
            f"{summary(np.abs(values[known])):5.1f} {summary(np.abs(values[~known])):5.1f} {label:2}"
            for summary, values, label in (
                (np.nanmean, 100 * covered, "%"),
                (np.nanmedian, error, unit),
                (np.nanmedian, width, unit),
            )
        ]
        print(f"{name:13} {100 * np.nanmean(covered):5.1f} %    " + "             ".join(halves))


if __name__ == "__main__":
    main()
