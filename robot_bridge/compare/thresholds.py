"""Every number that decides what `compare` concludes. docs/compare.md gives the equations that they stand in.

Each comment gives the unit (σ is a standard deviation), the meaning and the origin:

    derived    It follows from the hardware, or from another figure.
    tuned      It was chosen on emulated Ducks, other than those that docs/compare.md reports on.
    judgement  It was chosen by hand. Only the verdicts that result have been measured, by tools/bench_compare.py.

Sizes of batches and grids, which trade only time against precision, stand beside the code that uses them.
"""

import math
from typing import NamedTuple

# Any metric's limits
MARGIN = 1.5  # Factor on the furthest simulated robot, as a few dozen do not reach the ranges' edges. Judgement.
DEVIATIONS = 3.0  # σ of the simulated robots that a limit lies out at least. Judgement.

# The model's own error, which is otherwise the profile's held-out score
LEAST_ERROR = math.radians(0.05)  # rad. Derived: about half an encoder step.
LEAST_WALKING_ERROR = math.radians(0.1)  # rad, with footfalls. Judgement.
UNSCORED_ERROR = math.radians(0.25)  # rad, for a profile with no held-out score. Judgement.
ERROR_ALLOWANCE = 3.0  # Factor by which the model may be worse than that, in a run's worst stretch. Judgement.

# What can be judged
SHORTEST_LOG = 0.3  # s. Judgement.
LEAST_READINGS = 0.5  # Share of a joint's positions that must be there. Judgement.
STILL_TRUNK = 0.1  # rad/s of scatter in the gyro, under which a robot is on a stand. Judgement.
STILL_JOINT = math.radians(1.0)  # rad of travel, under which a joint earns a note. Judgement.
WARM_UP = 0.4  # s for a simulated robot to settle under its load, or a jaw to recover from a grip. Judgement.
LONGEST_LEAD_IN = 0.7  # Share of a short log that may go to settling. Judgement.
WINDOWS, WINDOW_SECONDS = 3, 5.0  # How many stretches of a long run are judged, and their length in s. Judgement.
LEAD_IN = 4.0, 1.0  # s before a stretch, at most and at least: a setpoint has a long memory. Judgement.

# A jaw that has closed on something
PRESSING_VOLTS = 1.0  # V of duty times supply. Derived: just under the lightest grip of `run`'s, 22 % of 5 V.
HELD_BAND = 0.01  # rad within which it counts as still. Judgement: some seven encoder steps.
HELD_SECONDS = 0.1  # s for which it must press and be still. Judgement.

# The check of the recorded conditions. The supply may be off by MARGIN times what the ranges allow for it.
LATENCY_ALLOWANCE = 0.006  # s. Judgement.

# The check by replay
SIGN_ALLOWANCE = 1.5  # σ of the model's error that may take the shape of any one fault. Judgement.
VISIBLE = 1.0  # σ that a fault must move a trace, to be looked for in this motion. Judgement.
STEERED_SLACK = 2.0  # Factor on a walker's limits, since only simulated robots strain against steering. Judgement.

# The check of a whole walk
TOO_GROSS_TO_FIT = 1.5  # Factor on replay's limits, past which a fault is not linear. Tuned.
WIDEST_RANGE = 2.5  # A motor's range, top over bottom, past which its effect is not linear. Judgement.
SHORTEST_WALK = 3.0  # s. Tuned.
WALK_SECONDS = 2.2  # s that are judged: a few strides say as much as many. Tuned.
WALK_LEAD_IN = 3.0, 2.0  # s before them, at most and at least, for a robot to find its footing. Tuned.
LEAST_SWING = math.radians(0.25)  # rad of scatter, under which friction holds a joint where it was left. Tuned.
MOVING_JOINTS = 0.5  # Share of the joints that swing in a robot that is stepping. Judgement.
IMU_LAG = 0.02  # s by which the fused tilt may be early or late, which no profile measures. Judgement.
ERROR_SHAPES = 10  # Shapes in each trace over which the model's error spreads, as it repeats with the gait. Tuned.
FALSE_ALARMS = 0.02  # Chance for each kind of fault, shared among its joints. Judgement.
LEAST_FAULT = 0.25  # Share of a cause's probe that is worth reporting, however clearly it shows. Tuned.
UNDERESTIMATE = 1.7  # Factor by which noise in the slopes can shrink a fault. Tuned.

# The check of the policy
POLICY_SECONDS = 15.0  # s that are simulated. Judgement.
SLOW_LOOP = 1.05  # Periods a tick, from which the real loop made another motion than the simulated one. Judgement.
FALL_HORIZON = 5.0  # s more that simulated robots get to fall, if the real one fell. Judgement.
FALL_TICKS = 2  # Ticks after the policy's last in which a fall still counts. Judgement.
LIMIT_IN_DEVIATIONS = 3.5  # σ that a limit is taken to be, in the search for a cause. Judgement.
JOINT_SHARE = 0.1  # Share of a joint's figure that is allowed on top of the model's error. Judgement.
WALKING_JOINT_SHARE = 0.25  # The same for a gait, which answers a floor and an IMU that nobody measured. Judgement.


class Allowance(NamedTuple):
    """What a figure may be off by, for what no simulated robot models: `amount` in `unit`, and a `share` of itself."""

    unit: str
    amount: float
    share: float = 0.0
    lowest: float = 0.0  # That the figure can be.


BODY_ALLOWANCES = {  # Judgement: no run of a physical walker has been compared.
    "fell": Allowance("", 0.25),
    "mean_pitch": Allowance("°", 3.0, lowest=-math.inf),
    "mean_roll": Allowance("°", 3.0, lowest=-math.inf),
    "pitch_swing": Allowance("°", 0.5, 0.3),
    "roll_swing": Allowance("°", 0.5, 0.3),
    "turn_rate": Allowance("°/s", 6.0, lowest=-math.inf),
    "angular_speed": Allowance("°/s", 5.0, 0.3),
    "foot_contact": Allowance("%", 15.0),
    "landings": Allowance("/s", 1.0, 0.4),
}

# The search for a cause
MAX_CAUSES, MAX_ALTERNATIVES = 2, 3  # Judgement.
WORTH_TRYING = 0.3  # Share of the misfit that a cause must remove. Judgement.
MOSTLY = 0.85  # Share that causes must remove together, to be named while replay still fails. Judgement.
NEARLY_AS_GOOD = 0.8  # Share of what the best cause removes, from which another is an alternative. Judgement.
ORDINARY = 9.0  # σ² of a joint's misfit that need no explanation. Derived: DEVIATIONS squared.
VARIANT, UNUSUAL = 1.0, 4.0  # σ² by which a variant of a common cause, and a rare cause, must beat it. Judgement.
PROPOSAL_SLACK = 1.2  # Factor around a found acceleration limit, in the proposed ranges. Judgement.
