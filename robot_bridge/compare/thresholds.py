"""Every number that decides what `compare` concludes. docs/compare.md gives the equations that they stand in.

Each comment gives the unit (σ is a standard deviation), the meaning and the origin:

    derived    It follows from the hardware, or from another figure.
    tuned      It was chosen on emulated robots, other than those that docs/compare.md reports on.
    judgement  It was chosen by hand. Only the verdicts that result have been measured, by tools/bench_compare.py.

Sizes of batches and grids, which trade only time against precision, stand beside the code that uses them.
"""

import math
from typing import NamedTuple

# The model's own error, which is otherwise the profile's held-out score
LEAST_ERROR = math.radians(0.05)  # rad. Derived: about half an encoder step.
UNSCORED_ERROR = math.radians(0.25)  # rad, for a profile with no held-out score. Judgement.
RESTING_ERROR = math.radians(2.5)  # rad, for a joint whose goal has not moved yet. Tuned.
RESTING_ALLOWANCE = math.radians(1.4)  # rad by which such a joint's sag may differ from the simulated ones'. Tuned.
ERROR_ALLOWANCE = 3.5  # Factor by which the model may be worse than that, in a run's worst stretch. Judgement.

# What can be judged
SHORTEST_LOG = 0.3  # s. Judgement.
SHORTEST_JUDGED = 0.5  # s, under which a run that shows nothing wrong shows nothing. Judgement.
LEAST_READINGS = 0.5  # Share of a joint's positions that must be there. Judgement.
STILL_TRUNK = 0.1  # rad/s of scatter in the gyro, under which a robot is on a stand. Judgement.
STILL_JOINT = math.radians(1.0)  # rad of travel, under which a joint has not moved. Judgement.
WARM_UP = 0.4  # s for a simulated joint to settle under its load, or a jaw to recover from a grip. Judgement.
LONGEST_LEAD_IN = 0.7  # Share of a short log that may go to settling. Judgement.
WINDOWS, WALKING_WINDOWS = 5, 2  # How many parts of a long run are judged. Judgement.
WINDOW_SECONDS = 5.0  # s: their least length. Judgement.
LEAD_IN = 4.0, 1.0  # s before a part, at most and at least: a setpoint has a long memory. Judgement.

# A jaw that has closed on something
PRESSING_VOLTS = 1.0  # V of duty times supply. Derived: just under the lightest grip of `run`'s, 22 % of 5 V.
HELD_BAND = 0.01  # rad within which it counts as still. Judgement: some seven encoder steps.
HELD_SECONDS = 0.1  # s for which it must press and be still. Judgement.

# Events
BEFORE_EVENT = 0.2  # s before a push that are not judged. Judgement.
BEFORE_FALL = 0.3  # s before a robot lies over, in which more than its feet may touch. Tuned.
BEFORE_COLLISION = 1.0  # s in which the joint that met something may already have been touching it. Judgement.
PUSH_SECONDS = 0.06  # s for which a push throws the trunk: longer than a footfall. Tuned.
PUSH_ACCELERATION = 5.5  # m/s² at least. Tuned.
PUSH_OVER_GAIT = 1.9  # Factor by which that must also exceed the gait's own. Tuned.
PUSH_TILT = math.radians(15)  # rad from its usual lean, past which a robot was falling already. Judgement.
WALKING_ERROR = 0.02  # rad: a walker's error, in the search for a collision. Judgement.

# The fit
ERROR_SHAPES, WALKING_ERROR_SHAPES = 12, 60  # Independent errors in a joint's trace, as they repeat. Tuned.
WALKING_SHAPE_RATE = 20.0  # Of those in each second of a short walk. Judgement.
WALL = 0.25  # σ of a range past its end that cost as much as one σ within it. Judgement.
EVIDENCE = 8.0  # σ² by which a fault must lower the cost. Tuned.
SECOND_EVIDENCE = (
    25.0  # σ² for a fault beside another or before a collision, which it may only be imitating. Judgement.
)
CLOSE = 3.0  # σ² within which another fault cannot be told from the best. Judgement.
# σ² more for a cause whose effects are large when real, for a variant of one, and for a rare one. Tuned.
PLAIN, VARIANT, UNUSUAL = 5.0, 6.5, 10.0
ON_FLOOR = 12.0  # σ² more on a legged robot, for any cause but friction. Tuned.
EVERY_JOINT = 2.0  # σ² more for a fault in every joint, so that those which did not move are not blamed. Judgement.
MAX_CAUSES, MAX_ALTERNATIVES = 2, 3  # Judgement.
MOSTLY = 0.85  # Share of the misfit that faults must remove, to be named while the rest is too large. Judgement.
NEARLY_AS_GOOD = 0.8  # Share of the best fault's evidence, from which another is an alternative. Judgement.
ONSET = 2.0  # Factor by which the misfit must grow, for a fault to have begun during the run. Judgement.
SHORTEST_FAULT = 1.5  # s for which a fault that began during the run must last, or it is an event. Judgement.
LATENCY_ALLOWANCE = 0.006  # s. The supply may be off by MARGIN times what the ranges allow for it. Judgement.
SUPPLY_SECONDS, SAG = 1.0, 0.1  # A supply that is down by this share for a run's last s has dropped. Judgement.
PROPOSAL_SLACK = 1.2  # Factor around a found acceleration limit, in the proposed ranges. Judgement.

# A walker's loads
TORQUE_ERROR = 0.03  # N m: σ of the model's own error. Tuned.
SMOOTHING = 0.025  # s: σ of the bell over which torques are averaged. Tuned.
IMU_LAG_LEFT = 0.006  # s by which the best of them may be off. Judgement.
GROSS = 40.0  # σ² of evidence, from which the legs' strain is worked out with the fault in place. Judgement.

# A metric's limits
MARGIN = 1.5  # Factor on the furthest simulated robot, as a few dozen do not reach the ranges' edges. Judgement.
DEVIATIONS = 3.0  # σ of the simulated robots that a limit lies out at least. Judgement.

# The check of the policy
POLICY_SECONDS = 15.0  # s that are simulated. Judgement.
SHORTEST_POLICY = 1.0  # s, under which its figures say nothing. Judgement.
SLOW_LOOP = 1.05  # Periods a tick, from which the real loop made another motion than the simulated one. Judgement.
STAGGER = 0.7  # s more before a fall that the policy's figures leave out. Judgement.
FALL_HORIZON = 5.0  # s more that simulated robots get to fall, if the real one fell. Judgement.
JOINT_SHARE = 0.1  # Share of a joint's figure that is allowed on top of the model's error. Judgement.
WALKING_JOINT_SHARE = 0.25  # The same for a gait, which answers a floor and an IMU that nobody measured. Judgement.
LEAST_WALKING_ERROR = math.radians(0.2)  # rad: the model's error with footfalls. Judgement.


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
