"""Trims a gait's forward speed, which training leaves a little off, and differently for each seed."""

import logging
from dataclasses import replace

import numpy as np

from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.population import Population
from robot_bridge.evaluate.rollout import rollout
from robot_bridge.policy.contract import Contract, Term
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.sampling import draw_units

logger = logging.getLogger(__name__)

SEED = 1_000_003  # So that no test meets these robots.
SECONDS = 6.0
SHARES = 0.2, 0.75  # Of the command's range, either way. Weak robots cannot reach its ends.
LEAST_RUNS = 16
GAINS, MOST_DRIFT = (0.8, 1.25), 0.02  # The drift is in m/s. A gait that is further off needs training, not a trim.


def with_true_speed(policy: Policy, population: Population, count: int) -> Contract:
    """The policy's contract, with `vx` shifted and scaled so that `count` unpushed robots go as far as told."""
    contract = policy.contract
    stated = contract.commands.get("vx")
    if count < LEAST_RUNS or stated is None or stated.low is None or stated.high is None:
        return contract
    wanted = np.resize([stated.low, stated.high], count) * np.linspace(*SHARES, count)
    robots = [own.changed("push", 0) for own in draw_units(population.nominal, population.ranges, count, SEED)]
    trace = rollout(
        population.as_run_takes(policy), robots, replace(population.episode(SECONDS), commands={"vx": wanted})
    )
    finished = trace.running[:, -1]
    if finished.sum() < LEAST_RUNS:
        logger.info("Its speed is not trimmed, as too few robots stay up.")
        return contract
    reached = metrics.displacement(trace).real / SECONDS
    gain, drift = np.polyfit(wanted[finished], reached[finished], 1).round(4).tolist()
    found = f"It walks at {gain:.0%} of the commanded speed, with a drift of {drift:+.3f} m/s."
    if not GAINS[0] <= gain <= GAINS[1] or abs(drift) > MOST_DRIFT:
        logger.info(f"{found} That is too far off to trim.")
        return contract
    logger.info(f"{found} The policy's contract is trimmed to make up for that.")
    return contract.model_copy(
        update={"observations": tuple(_trimmed(term, gain, drift) for term in contract.observations)}
    )


def _trimmed(term: Term, gain: float, drift: float) -> Term:
    if term.kind != "command" or "vx" not in term.names:
        return term
    is_forward = np.array(term.names) == "vx"
    offset = np.where(is_forward, gain * np.asarray(term.offset) - drift, term.offset)
    scale = np.where(is_forward, np.asarray(term.scale) / gain, term.scale)
    return term.model_copy(update={"offset": tuple(offset.tolist()), "scale": tuple(scale.tolist())})
