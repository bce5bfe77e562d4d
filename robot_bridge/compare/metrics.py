"""The figures behind a verdict, each with how far it may lie from the simulated robots'."""

import math

import numpy as np

from robot_bridge.compare.comparison import Expected
from robot_bridge.compare.diagnosis import ERROR_ALLOWANCE, RunDiagnosis
from robot_bridge.compare.prediction import Predictor
from robot_bridge.compare.result import Metric, Source
from robot_bridge.compare.stretches import RealRun
from robot_bridge.profile.ranges import BATTERY_SUPPLY, MAINS_SUPPLY
from robot_bridge.types import Array

MARGIN = 1.5  # Factor on the furthest simulated robot, as a few dozen do not reach the ranges' edges.
DEVIATIONS = 3.0  # σ of the simulated robots that a limit lies out at least.
LATENCY_ALLOWANCE = 0.006  # s
RESTING_ALLOWANCE = math.radians(1.4)  # rad by which a joint that has not moved yet may sag more or less.
EXACT = np.zeros(1)  # A simulated robot is fitted with no error and no fault.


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
) -> Metric:
    """The metric that holds `value` against the same figure of each simulated robot.

    On each side, limit = median ± hypot(reach, allowance). The reach is MARGIN times the distance to the
    furthest robot, and at least DEVIATIONS standard deviations. `allowance` stands for what no robot models.
    """
    median = float(np.median(simulated))
    furthest = np.array([median - simulated.min(), simulated.max() - median])
    reach = np.maximum(MARGIN * furthest, DEVIATIONS * simulated.std())
    below, above = np.hypot(reach, allowance).tolist()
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


def stated_metrics(run: RealRun, expected: Expected) -> list[Metric]:
    """What a log states outright: its supply, and its loop's latency."""
    share = BATTERY_SUPPLY if run.log.robot.kind == "legged" else MAINS_SUPPLY
    metrics = []
    for name, value, allowance, unit in (
        ("voltage", run.supply[0], MARGIN * share * expected.centre.value("voltage"), "V"),
        ("loop_latency", run.log.loop_latency, LATENCY_ALLOWANCE, "s"),
    ):
        if value is not None:
            simulated = np.array([params.value(name) for params in expected.robots])
            if name == "loop_latency":  # A log's is its median, which has half the jitter in it.
                simulated += [params.world["loop_jitter"] / 2 for params in expected.robots]
            metrics.append(held_against(simulated, value, allowance, name, "recording", unit=unit, lowest=0))
    return metrics


def simulated_traces(predictor: Predictor, expected: Expected, diagnosis: RunDiagnosis) -> Array:
    """Shape (joints, rows, robots): each simulated robot, and last the one that was fitted inside the ranges."""
    return predictor.predict(np.array([*map(predictor.unknowns.vector_of, expected.robots), diagnosis.sound.vector]))


def fitted_metrics(predictor: Predictor, expected: Expected, diagnosis: RunDiagnosis) -> list[Metric]:
    """Each fault's evidence, and how far each joint is from the best robot inside the ranges."""
    metrics = [
        held_against(EXACT, math.sqrt(evidence), math.sqrt(needed), f"{cause.parameter}_sign", "fit", joint, "σ")
        for (cause, joint, _), _, _, evidence, needed, _ in diagnosis.found
    ]
    traces = np.dstack([simulated_traces(predictor, expected, diagnosis), predictor.measured])
    fit = diagnosis.sound if diagnosis.found else diagnosis.best
    for j, (joint, rows) in enumerate(zip(expected.params.robot.joint_names, predictor.counted, strict=True)):
        if rows.any():
            lags = np.degrees(np.sqrt(np.mean((traces[j, rows] - predictor.goals[j, rows, None]) ** 2, axis=0)))
            resting = RESTING_ALLOWANCE * math.sqrt(1 - predictor.stirred[j, rows].mean())
            allowance = math.degrees(max(ERROR_ALLOWANCE * predictor.angle_errors[j], resting))
            metrics += [
                held_against(lags[:-1], float(lags[-1]), allowance, "tracking_error", "replay", joint, "°", lowest=0),
                held_against(
                    EXACT, float(fit.distances[j]), diagnosis.allowance, "distance", "replay", joint, "σ", lowest=0
                ),
            ]
    return metrics
