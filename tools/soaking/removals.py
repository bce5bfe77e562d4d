"""Each safety rule, as the patch that takes it out of the product."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.motion import avoidance, clearance
from robot_bridge.motion.clearance import ClearanceModel
from robot_bridge.motion.config import MAX_SPEED
from robot_bridge.motion.grip import Grip
from robot_bridge.motion.limiter import Limiter
from robot_bridge.runtime.easing import Easing
from robot_bridge.runtime.safety import arming, readiness, session_end
from robot_bridge.runtime.safety.blocked import BlockMonitor
from robot_bridge.runtime.safety.caretaker import Caretaker
from robot_bridge.runtime.safety.end_state import EndState
from robot_bridge.runtime.safety.monitors import BodyMonitor, ServoMonitor
from robot_bridge.runtime.safety.parking import Parking
from robot_bridge.runtime.safety.restarts import ResetMonitor
from tools.soaking.cases import Case
from tools.soaking.trials import try_case

FAR = 1.0  # m


class Removal(NamedTuple):
    """How to take one safety rule out.

    Attributes:
        patches: Gives the patch, which holds for the length of a `with` block.
        shows_as: The soak's rules that should then break. No other counts as a catch.
    """

    patches: Callable[[], AbstractContextManager[Any]]
    shows_as: tuple[str, ...]


def _replace(owner: object, name: str, stand_in: Callable[..., Any]) -> Callable[[], AbstractContextManager[Any]]:
    return lambda: patch.object(owner, name, stand_in)


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> Callable[[], AbstractContextManager[Any]]:
    """`wrapper` is given the original, and then its arguments."""
    original = getattr(owner, name)
    return _replace(owner, name, lambda *arguments: wrapper(original, *arguments))


def _nothing(*arguments: object) -> None:
    return None


def _no_stops(*arguments: object) -> Iterator[Any]:
    return iter(())


def _far_apart(between_pairs: Callable[..., Any], *arguments: object) -> Any:
    gaps, normals = between_pairs(*arguments)
    return gaps + FAR, normals


def _limp_duck(end: Callable[..., Any], parking: Parking) -> Any:
    return parking._go_limp() if parking._place.stands else end(parking)


def _never_locking(set_values: Callable[..., Any], bus: Bus, ids: Any, register: reg.Register, values: Any) -> None:
    if register is not reg.LOCK:
        set_values(bus, ids, register, values)


CONTACT = ("table_contact", "self_contact")
REMOVALS = {
    "table guard": Removal(
        _wrap(ClearanceModel, "_above_table", lambda heights, *arguments: heights(*arguments) + FAR), ("table_contact",)
    ),
    "self-collision check": Removal(_wrap(ClearanceModel, "_between_pairs", _far_apart), ("self_contact",)),
    "zero bounds": Removal(
        _replace(clearance, "_doubts", lambda kinematics, bounds, turntables: (None, np.zeros_like(bounds))), CONTACT
    ),
    "unswept roll's shape": Removal(
        _wrap(clearance, "_doubts", lambda doubts, *arguments: (None, doubts(*arguments)[1])), CONTACT
    ),
    "allowance for sag": Removal(lambda: patch.object(clearance, "MAX_SAG", 0.0), CONTACT),
    "pacing": Removal(_replace(avoidance, "_paced", lambda step, *arguments: step), CONTACT),
    "speed limit": Removal(
        _wrap(Limiter, "limit", lambda limit, *arguments: limit(*arguments[:-1], 3 * arguments[-1])), ("goal_speed",)
    ),
    "speed limit while easing": Removal(
        _replace(
            Easing,
            "move",
            lambda self, goal, speed, shortest=0.0, wait_for_arm=True: self._glide(
                goal, speed, shortest, MAX_SPEED, wait_for_arm
            ),
        ),
        ("goal_speed",),
    ),
    "grip limit": Removal(_replace(Grip, "limit", lambda self, wanted, *arguments: wanted), ("pushing",)),
    "blocked stop": Removal(_replace(BlockMonitor, "check", _no_stops), ("pushing",)),
    "relief of a blocked joint": Removal(
        _replace(BlockMonitor, "relieved", lambda self, target, reading: target), ("pushing",)
    ),
    "servo monitor": Removal(_replace(ServoMonitor, "check", _no_stops), ("stop_reason",)),
    "heat stop": Removal(_replace(ServoMonitor, "_heat", _no_stops), ("stop_reason", "heat")),
    "supply stop": Removal(_replace(ServoMonitor, "_supply", _no_stops), ("stop_reason",)),
    "silence stop": Removal(_replace(ServoMonitor, "_silence", _no_stops), ("stop_reason",)),
    "restart check": Removal(
        lambda: patch.multiple(ResetMonitor, check=_no_stops, audit=_no_stops, audit_all=_no_stops), ("stop_reason",)
    ),
    "fall and IMU stops": Removal(_replace(BodyMonitor, "check", _no_stops), ("stop_reason",)),
    "watchdog": Removal(_replace(Caretaker, "_require_life", _nothing), ("stop_reason",)),
    "standing a stalled walker": Removal(_replace(Caretaker, "_stand", _nothing), ("fall",)),
    "leader check": Removal(_replace(readiness, "_require_no_leader", _nothing), ("refusal",)),
    "Duck holding at a stop": Removal(_wrap(Parking, "_end", _limp_duck), ("fall",)),
    "arm parking before it goes limp": Removal(_replace(Parking, "_park", Parking._go_limp), ("table_contact",)),
    "reading the end state": Removal(
        _replace(session_end, "read_end_state", lambda servos, aimed_at: EndState(aimed_at)), ("reported_state",)
    ),
    "check for a wound turn counter": Removal(lambda: patch.object(arming, "PROBE_DRIFT", 10**6), ("goal_range",)),
    "Lock before settings": Removal(_wrap(Bus, "set", _never_locking), ("bus_manners",)),
}


def breaches_without(name: str, case: Case) -> dict[str, str]:
    """The breaches that the removal of one rule should bring, and that the whole product does not make on `case`."""
    removal = REMOVALS[name]
    with removal.patches():
        found = {rule: breach for rule, breach in try_case(case).breaches.items() if rule in removal.shows_as}
    anyway = try_case(case).breaches if found else {}
    return {rule: breach for rule, breach in found.items() if rule not in anyway}
