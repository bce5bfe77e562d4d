"""How far the unfitted servo types are from published measurements of real ones.

The tracking tables and step times are from github.com/chrisking1981/so101-bam-pendulum: 7.40 V, D 0, no acceleration
limit, bare or with 450 g at 100 mm. The types' values were set on P 4 and 16, so P 8 and 32 and the steps test them.
"""

from dataclasses import replace

import numpy as np

from robot_bridge.cli.terminal import console, table
from robot_bridge.logs.bench_weights import weight_on_arm
from robot_bridge.logs.log import Log, PendulumLoad
from robot_bridge.physics.replay import replay_logs
from robot_bridge.profile.robot_params import typical_params
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import ServoSettings

BENCH = load_robot("pendulum")
VOLTAGE = 7.4
GAINS = (4, 8, 16, 32)
BARE, LOADED = PendulumLoad(1e-5, 1e-4), weight_on_arm(0.45, 0.1, 0.0)
T = np.arange(0, 6, 0.005)


def smoothstep(x):
    x = np.clip(x, 0, 1)
    return 3 * x**2 - 2 * x**3


GOALS = {
    "up_and_down": np.pi / 2 * (smoothstep(T / 3) - 0.2 * smoothstep((T - 3) / 3)),
    "sin_sin": np.pi / 2 * np.sin(T) + 0.5 * np.sin(5 * T) * np.sin(2 * T),
    "sin_time_square": np.sin(T**2),
}
# Mean absolute distance from the goal in degrees: a row for each of GOALS, and a column for each of GAINS.
TRACKING = {
    ("sts3215-7.4v", BARE): [(4.59, 2.45, 1.23, 0.66), (16.16, 10.42, 5.98, 3.15), (30.29, 27.13, 21.15, 18.04)],
    ("sts3215-7.4v", LOADED): [(8.49, 4.26, 2.16, 1.18), (18.17, 10.73, 6.16, 3.20), (30.72, 26.26, 20.73, 18.02)],
    ("sts3215-7.4v-1:191", LOADED): [(13.48, 6.90, 3.44, 1.80), (16.26, 8.92, 4.84, 2.52), (25.73, 19.27, 13.29, 8.97)],
    ("sts3215-7.4v-1:147", LOADED): [(15.52, 8.06, 4.14, 2.23), (15.97, 8.87, 4.72, 2.47), (23.80, 16.77, 10.07, 5.38)],
}
# The ms at which a bare sts3215-7.4v at P 32 passes these angles in a step of 90°, for each acceleration setting.
STEP_DEGREES = (0.2, 1, 5, 20, 45, 80)
STEP_TIMES = {0: (22, 32, 57, 118, 206, 329), 254: (53, 69, 105, 174, 263, 386)}


def followed(params, load, motions):
    """The angles, in rad, with which a servo follows each pair of goals and settings."""
    logs = [
        Log("", "", BENCH, T, T, goal[:, None], np.zeros((len(T), 1)), (settings,), acceleration_recorded=True)
        for goal, settings in motions
    ]
    return np.array(replay_logs([replace(params, bench_load=load)] * len(logs), logs))[..., 0]


def tracking_errors(params, load):
    """By what share the simulated servo's table differs from the published one, shape (goals, gains)."""
    motions = [(goal, ServoSettings(p=p, d=0, acceleration=0)) for goal in GOALS.values() for p in GAINS]
    distance = np.abs(followed(params, load, motions) - [goal for goal, _ in motions]).mean(axis=1)
    return np.degrees(distance).reshape(len(GOALS), -1) / TRACKING[params.variant, load] - 1


def step_lateness(params):
    """The ms by which the simulated servo passes each of STEP_DEGREES later, shape (settings, angles)."""
    motions = [(np.pi / 2 * (T > 0), ServoSettings(p=32, d=0, acceleration=register)) for register in STEP_TIMES]
    rising = np.maximum.accumulate(np.degrees(followed(params, BARE, motions)), axis=1)
    return 1000 * (np.array([np.interp(STEP_DEGREES, angles, T) for angles in rising]) - T[1]) - [*STEP_TIMES.values()]


def main():
    rows = []
    for variant, load in TRACKING:
        errors = np.abs(tracking_errors(typical_params(BENCH, variant, VOLTAGE), load))
        shares = errors.mean(), errors[:, 1::2].mean(), errors.max()
        rows.append((variant, "bare" if load is BARE else "450 g", *(f"{share:.1%}" for share in shares)))
    console().print(table(["servo type", "load", "mean error", "at P 8 and 32", "worst"], rows))
    for register, late in zip(STEP_TIMES, step_lateness(typical_params(BENCH, "sts3215-7.4v", VOLTAGE)), strict=True):
        console().print(f"A step at acceleration {register} is late by {', '.join(f'{ms:.0f}' for ms in late)} ms.")


if __name__ == "__main__":
    main()
