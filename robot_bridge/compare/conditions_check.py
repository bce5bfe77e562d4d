"""Holds what a log states outright, its supply and its loop's latency, against the simulated robots'."""

import numpy as np

from robot_bridge.compare.cause_search import Explanation
from robot_bridge.compare.causes import LOOP_LATENCY, VOLTAGE, Adjustment
from robot_bridge.compare.limits import held_against
from robot_bridge.compare.predictors import Predictors
from robot_bridge.compare.result import Metric
from robot_bridge.compare.thresholds import LATENCY_ALLOWANCE, MARGIN
from robot_bridge.profile.ranges import BATTERY_SUPPLY, MAINS_SUPPLY


class ConditionsCheck:
    """The one check that simulates nothing."""

    def __init__(self, predictors: Predictors) -> None:
        log, self._centre = predictors.run.logs[0], predictors.centre
        supply_share = BATTERY_SUPPLY if log.robot.kind == "legged" else MAINS_SUPPLY
        self.metrics: list[Metric] = []
        for name, value, allowance, unit in (
            ("voltage", log.supply_voltage, MARGIN * supply_share * self._centre.value("voltage"), "V"),
            ("loop_latency", log.loop_latency, LATENCY_ALLOWANCE, "s"),
        ):
            if value is not None:
                simulated = np.array([params.value(name) for params in predictors.robots])
                self.metrics.append(held_against(simulated, value, allowance, name, "recording", unit=unit, lowest=0))

    def explanations(self) -> list[Explanation]:
        """Each condition that is outside, set to what the log states."""
        return [Explanation(self._to_stated(metric), 1.0) for metric in self.metrics if not metric.inside]

    def _to_stated(self, metric: Metric) -> Adjustment:
        expected = self._centre.value(metric.name)
        if metric.name == VOLTAGE.parameter:
            return Adjustment(VOLTAGE, metric.value / expected)
        return Adjustment(LOOP_LATENCY, metric.value - expected)
