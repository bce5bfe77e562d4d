"""Trims a gait's forward speed and its heading, which training leaves a little off, and differently for each seed."""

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
MOST_VEER = 0.15  # rad/s. The network treats left and right alike, and no robot is quite the same on both sides.


def trimmed_contract(policy: Policy, population: Population, count: int) -> Contract:
    """The contract with `vx` and `wz` changed, so that `count` unpushed robots go straight and as far as told."""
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
    veer = round(float(metrics.turned(trace)[finished].mean()) / SECONDS, 4)
    found = f"It walks at {gain:.0%} of the commanded speed, drifts by {drift:+.3f} m/s and veers by {veer:+.3f} rad/s."
    if not GAINS[0] <= gain <= GAINS[1] or abs(drift) > MOST_DRIFT or abs(veer) > MOST_VEER:
        logger.info(f"{found} That is too far off to trim.")
        return contract
    logger.info(f"{found} The policy's contract is trimmed to make up for that.")
    terms = tuple(_trimmed(_trimmed(term, "vx", gain, drift), "wz", 1.0, veer) for term in contract.observations)
    return contract.model_copy(update={"observations": terms})


def _trimmed(term: Term, command: str, gain: float, drift: float) -> Term:
    if term.kind != "command" or command not in term.names:
        return term
    is_chosen = np.array(term.names) == command
    offset = np.where(is_chosen, gain * np.asarray(term.offset) - drift, term.offset)
    scale = np.where(is_chosen, np.asarray(term.scale) / gain, term.scale)
    return term.model_copy(update={"offset": tuple(offset.tolist()), "scale": tuple(scale.tolist())})
