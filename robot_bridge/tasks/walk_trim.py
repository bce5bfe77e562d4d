"""Trims a gait's speeds and its heading, which training leaves a little off, and differently for each seed."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.population import Population
from robot_bridge.evaluate.rollout import rollout
from robot_bridge.policy.contract import Command, Contract, Term
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.sampling import draw_units

logger = logging.getLogger(__name__)

SEED = 1_000_003  # So that no test meets these robots.
SECONDS = 6.0
SHARES = 0.2, 0.75  # Of a command's range, either way. Weak robots cannot reach its ends.
LEAST_RUNS = 16
GAINS, MOST_DRIFT = (0.8, 1.25), 0.02  # The drift is in m/s. A gait that is further off needs training, not a trim.
MOST_VEER = 0.15  # rad/s. The network treats left and right alike, and no robot is quite the same on both sides.


class Response(NamedTuple):
    """How the average robot follows one command: at `gain` times it, plus `drift`, while it turns at `veer`."""

    gain: float
    drift: float
    veer: float


def trimmed_contract(policy: Policy, population: Population, count: int) -> Contract:
    """The contract with `vx` and `wz` changed, so that `count` unpushed robots go as far as told, and turn as much."""
    contract = policy.contract
    forward = _response(policy, population, count, "vx")
    if forward is None:
        return contract
    found = f"It walks at {forward.gain:.0%} of the commanded speed, drifts by {forward.drift:+.3f} m/s and veers by "
    found += f"{forward.veer:+.3f} rad/s."
    if not GAINS[0] <= forward.gain <= GAINS[1] or abs(forward.drift) > MOST_DRIFT or abs(forward.veer) > MOST_VEER:
        logger.info(f"{found} That is too far off to trim.")
        return contract
    logger.info(f"{found} The policy's contract is trimmed to make up for that.")
    turn_gain = 1.0
    if turning := _response(policy, population, count, "wz"):
        turn_gain = float(np.clip(turning.gain, *GAINS))
        share = "that" if turn_gain == turning.gain else "only part of that"
        logger.info(f"It turns at {turning.gain:.0%} of the commanded rate. The trim makes up for {share}.")
    return _trimmed(_trimmed(contract, "vx", forward.gain, forward.drift), "wz", turn_gain, forward.veer)


def _response(policy: Policy, population: Population, count: int, command: str) -> Response | None:
    """None if the command has no range to vary it in, or too few robots stay up."""
    stated = policy.contract.commands.get(command)
    if count < LEAST_RUNS or stated is None or stated.low is None or stated.high is None or stated.low == stated.high:
        return None
    least = np.clip(0, stated.low, stated.high)
    spans = [end - least for end in (stated.low, stated.high) if end != least]
    wanted = least + np.resize(spans, count) * np.linspace(*SHARES, count)
    robots = [own.changed("push", 0) for own in draw_units(population.nominal, population.ranges, count, SEED)]
    episode = replace(population.episode(SECONDS), commands={command: wanted})
    trace = rollout(population.as_run_takes(policy), robots, episode)
    finished = trace.running[:, -1]
    if finished.sum() < LEAST_RUNS:
        logger.info(f"Too few robots stay up to trim its {command}.")
        return None
    reached = {"vx": metrics.displacement(trace).real, "wz": metrics.turned(trace)}
    gain, drift = np.polyfit(wanted[finished], reached[command][finished] / SECONDS, 1).round(4).tolist()
    return Response(gain, drift, round(float(reached["wz"][finished].mean()) / SECONDS, 4))


def _trimmed(contract: Contract, command: str, gain: float, drift: float) -> Contract:
    terms = tuple(_trimmed_term(term, command, gain, drift) for term in contract.observations)
    ranges = {name: _narrowed(own, gain, drift) if name == command else own for name, own in contract.commands.items()}
    return contract.model_copy(update={"observations": terms, "commands": ranges})


def _narrowed(stated: Command, gain: float, drift: float) -> Command:
    """So that the trim asks no more of the network than training did. Beyond that, a weak robot falls more often."""
    if stated.low is None or stated.high is None:
        return stated
    usual = np.clip(stated.default or 0, stated.low, stated.high)
    reached = (gain * np.array([stated.low, stated.high]) + drift).round(3)
    low, high = reached.clip([stated.low, usual], [usual, stated.high]).tolist()
    return stated.model_copy(update={"low": low, "high": high})


def _trimmed_term(term: Term, command: str, gain: float, drift: float) -> Term:
    if term.kind != "command" or command not in term.names:
        return term
    is_chosen = np.array(term.names) == command
    offset = np.where(is_chosen, gain * np.asarray(term.offset) - drift, term.offset)
    scale = np.where(is_chosen, np.asarray(term.scale) / gain, term.scale)
    return term.model_copy(update={"offset": tuple(offset.tolist()), "scale": tuple(scale.tolist())})
