"""How a walking robot's replay changes with each parameter, near the robot that matches the run best."""

from collections.abc import Callable, Sequence

import numpy as np

from robot_bridge.profile.parameters import MASS, PARAMETERS, SERVO_PARAMETERS
from robot_bridge.profile.robot_params import EVERY_LINK, RobotParams
from robot_bridge.types import Array

SCOUTS = 48  # Robots that are simulated to find the neighbourhood of the best one.
SCOUTING_ERROR = 6.0  # They are too few, and too far apart, to be trusted to the model's own error.
STEP = 0.35  # Of a parameter's standard deviation: small enough for footfalls to keep their order.
# Faults in these must be told from the footfalls' jitter, however narrow their ranges are. In SI robots.
LEAST_STEPS = {"friction": 0.02, "payload": 0.02, "delay": 0.001, "stiffness": 0.15}
ROOM = 3  # Steps that are kept from a parameter's bounds, so that few trials are cut short there.
SPARE_RUNS = 8  # Beyond one for each parameter.
FELT_IN_SERVOS = [name for name in SERVO_PARAMETERS if name not in ("coast_damping", "sample_lag")]
FELT_IN_WORLD = ["voltage", "supply_resistance", "payload", "floor_friction"]


class LinearReplay:
    """A replay's trace as a linear function of the robot's parameters: trace + offsets @ slopes.

    `simulate` gives shape (robots, values). Its values and `measured` are in units of the model's error.
    """

    def __init__(
        self,
        simulate: Callable[[Sequence[RobotParams]], Array],
        measured: Array,
        centre: RobotParams,
        robots: Sequence[RobotParams],
    ) -> None:
        self._centre, self._links = centre, [*centre.robot.links, EVERY_LINK]
        keys: list[tuple[str, str | None]] = [
            *((name, joint) for name in FELT_IN_SERVOS for joint in centre.robot.joint_names),
            *((name, None) for name in FELT_IN_WORLD),
            *((MASS, link) for link in self._links),
        ]
        values = self._values(robots)
        steps = np.maximum(STEP * values.std(axis=0), [LEAST_STEPS.get(name, 0.0) for name, _ in keys])
        if not centre.robot.payload_site:
            steps[keys.index(("payload", None))] = 0
        self._varied = np.flatnonzero(steps > 1e-9)
        self._keys, values, steps = [keys[i] for i in self._varied], values[:, self._varied], steps[self._varied]

        lowest, highest = np.array([(PARAMETERS[name].lowest, PARAMETERS[name].highest) for name, _ in self._keys]).T
        best = _best_match(values[:SCOUTS], simulate(robots[:SCOUTS]), measured)
        best = best.clip(values.min(axis=0), values.max(axis=0))
        self._origin = best.clip(lowest + ROOM * steps, highest - ROOM * steps)
        self._bounds = lowest, highest
        tried = self.robots_at(steps * _orthogonal_design(len(steps)))
        design = np.column_stack([np.ones(len(tried)), self.offsets(tried) / steps])
        fitted = np.linalg.lstsq(design, simulate(tried))[0]
        self.trace, self.slopes = fitted[0], fitted[1:] / steps[:, None]

    def offsets(self, robots: Sequence[RobotParams]) -> Array:
        """Shape (robots, parameters). Their traces are about `trace + offsets @ slopes`."""
        return self._values(robots)[:, self._varied] - self._origin

    def robots_at(self, offsets: Array) -> list[RobotParams]:
        """The possible robots that are nearest to `offsets`."""
        values = (self._origin + offsets).clip(*self._bounds)
        return self._centre.varied([(name, "replace", target) for name, target in self._keys], values)

    def _values(self, robots: Sequence[RobotParams]) -> Array:
        return np.array(
            [
                np.concatenate(
                    [
                        *(params.servos[name] for name in FELT_IN_SERVOS),
                        [params.world[name] for name in FELT_IN_WORLD],
                        [params.link_mass.get(link, 1.0) for link in self._links],
                    ]
                )
                for params in robots
            ]
        )


def _best_match(values: Array, traces: Array, measured: Array) -> Array:
    """The blend of the robots whose blended trace is nearest to `measured`: an ensemble Kalman update."""
    count, deviations = len(traces), traces - traces.mean(axis=0)
    gram = deviations @ deviations.T + count * SCOUTING_ERROR**2 * np.eye(count)
    weights = np.linalg.solve(gram, deviations @ (measured - traces.mean(axis=0)))
    return values.mean(axis=0) + weights @ (values - values.mean(axis=0))


def _orthogonal_design(parameters: int) -> Array:
    """Shape (runs, parameters), with unit variance. Every run moves every parameter, so the jitter averages out."""
    runs = parameters + SPARE_RUNS
    columns = np.column_stack([np.ones(runs), np.random.default_rng(0).standard_normal((runs, parameters))])
    return np.linalg.qr(columns)[0][:, 1:] * np.sqrt(runs)
