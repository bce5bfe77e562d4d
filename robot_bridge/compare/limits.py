"""How far a figure of the real run may lie from the simulated robots'."""

import numpy as np

from robot_bridge.compare.result import Metric, Source
from robot_bridge.compare.thresholds import DEVIATIONS, MARGIN
from robot_bridge.types import Array


def held_against(
    simulated: Array,
    value: float,
    allowance: float,
    name: str,
    source: Source,
    joint: str | None = None,
    unit: str = "",
    *,
    lowest: float = -np.inf,
    slack: float = 1.0,
) -> Metric:
    """The metric that holds `value` against the same figure of each simulated robot.

    On each side, limit = median ± slack × hypot(reach, allowance). The reach is MARGIN times the distance to the
    furthest robot, and at least DEVIATIONS standard deviations. `allowance` stands for what no robot models.
    """
    median = float(np.median(simulated))
    furthest = np.array([median - simulated.min(), simulated.max() - median])
    reach = np.maximum(MARGIN * furthest, DEVIATIONS * simulated.std())
    below, above = (slack * np.hypot(reach, allowance)).tolist()
    low, high = max(median - below, lowest), median + above
    return Metric(
        name=name,
        source=source,
        joint=joint,
        unit=unit,
        value=value,
        median=median,
        low=low,
        high=high,
        percentile=50 * float(np.mean(simulated < value) + np.mean(simulated <= value)),  # Ties count half.
        inside=low <= value <= high,
    )
