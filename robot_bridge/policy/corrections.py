"""Laying a correcting file over a contract, so that all which it does not mention stays."""

from typing import Any

from robot_bridge.errors import InputError
from robot_bridge.policy.contract import plain_word
from robot_bridge.policy.formats.draft import Draft
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot

POSES = ("default_pose", "start_pose")


def corrected(parts: dict[str, Any], correction: Draft, robot: Robot | None) -> dict[str, Any]:
    """Tables merge entry by entry, and anything else is replaced. `robot` tells which names mean one joint."""
    old, new = dict(parts), dict(correction.parts)
    if isinstance(new.get("joints"), dict):  # A reader has used its keys, which are the trainer's names.
        new["joints"] = list(new["joints"].values())
    if isinstance(new.get("observations"), dict) and isinstance(old.get("observations"), list):
        new["observations"] = _corrected_terms(old["observations"], new["observations"], correction.origin)
    if "frame" in new:
        old.pop("frame", None)  # Two frames do not add up to a third.
    _require_same_mode(old.get("action"), new.get("action"), correction.origin)
    _require_same_order(old, new, correction.origin, robot)
    for part in (*POSES, "settings"):
        if part in old and isinstance(new.get(part), dict):
            known = robot or _robot_with(new[part])
            if part in POSES and isinstance(old[part], list):
                old[part] = _by_name(
                    old[part], (old | new).get("joints"), known, f"{correction.origin} corrects {part}"
                )
            if isinstance(old[part], dict):
                spelling = {_joint(name, known): name for name in old[part]}
                new[part] = {spelling.get(_joint(name, known), name): value for name, value in new[part].items()}
    return dict(_merged(old, new))


def _corrected_terms(terms: list[Any], changes: dict[str, Any], origin: str) -> list[Any]:
    """`changes` has a table for each term to correct, under its label, or its kind if it has none."""
    names = [term.get("label") or term.get("kind") if isinstance(term, dict) else None for term in terms]
    if unknown := [name for name in changes if name not in names]:
        raise InputError(
            f"{origin} corrects the observation {unknown[0]}, which the contract does not have.\n"
            f"Use one of {', '.join(map(str, names))}."
        )
    return [_merged(term, changes.get(str(name), {})) for term, name in zip(terms, names, strict=True)]


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new


def _require_same_mode(old: Any, new: Any, origin: str) -> None:
    """Or else new numbers, since the old ones are measured from their mode's base."""
    modes = [plain_word(action["mode"]) for action in (old, new) if isinstance(action, dict) and "mode" in action]
    if len(modes) == 2 and modes[0] != modes[1]:
        tied = ["scale", *(key for key in ("offset", "target_clip") if old.get(key))]
        if unstated := " and ".join(f"`{key}`" for key in tied if key not in new):
            raise InputError(
                f"{origin} changes the action's mode from {modes[0]} to {modes[1]}, "
                f"which leaves its {unstated} without meaning.\nState {unstated} there too, or leave out `mode`."
            )


def _require_same_order(old: dict[str, Any], new: dict[str, Any], origin: str, robot: Robot | None) -> None:
    """Or else a new pose, since the old angles could belong to the joints' places or to their names."""
    lists = [part for part in POSES if isinstance(old.get(part), list) and not isinstance(new.get(part), list)]
    if lists and isinstance(old.get("joints"), list) and isinstance(new.get("joints"), list):
        places = {_joint(name, robot): place for place, name in enumerate(old["joints"]) if isinstance(name, str)}
        if any(places.get(_joint(str(name), robot), place) != place for place, name in enumerate(new["joints"])):
            raise InputError(
                f"{origin} puts `joints` in another order than that of `{lists[0]}`.\n"
                f"State `{lists[0]}` there too, as a list in the new order."
            )


def _joint(name: str, robot: Robot | None) -> int | str:
    index = robot.find_joint(name) if robot else None
    return name if index is None else index


def _robot_with(names: dict[str, Any]) -> Robot | None:
    robots = map(load_robot, BUILT_IN)
    return next((robot for robot in robots if any(robot.find_joint(name) is not None for name in names)), None)


def _by_name(pose: list[Any], joints: Any, robot: Robot | None, what: str) -> dict[str, Any]:
    numbered = dict(enumerate(robot.joint_names if robot else ()))
    names = [numbered.get(n) if isinstance(n, int) else n for n in (joints if isinstance(joints, list) else numbered)]
    if len(names) != len(pose) or not all(isinstance(name, str) for name in names):
        raise InputError(
            f"{what} by name, but its {len(pose)} angles cannot be matched with joints' names.\n"
            "Give the whole pose as a list, or the right robot with `robot`."
        )
    return dict(zip(map(str, names), pose, strict=True))
