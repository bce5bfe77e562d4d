"""Holding a contract against its network and a robot: the table of expected against found."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from robot_bridge.errors import InputError
from robot_bridge.frames.known import KNOWN_FRAMES
from robot_bridge.policy.contract import EVERY_JOINT, IMAGE, MAX_WIDTH, PER_JOINT, Contract, JointName, Term
from robot_bridge.policy.image_format import image_format
from robot_bridge.policy.inference import observed_inputs
from robot_bridge.policy.joints import JointMap, frame_of, joint_index
from robot_bridge.policy.network import MEAN_NAMES, Network, Tensor
from robot_bridge.policy.policy import Policy
from robot_bridge.policy.terms import KINDS, lacking_parts, term_width
from robot_bridge.robot.description import Robot

LISTED = 6
MOST_JOINTS = 253  # The IDs on one bus.
POSE_TOLERANCE = 0.02  # rad; trainers round their joint limits.
FEEDING = (
    'Feed every input: give each term its "input", and pair each recurrent state with the output that follows it, '
    'as in {"recurrent": {"INPUT": "OUTPUT"}}.'
)


class Check(BaseModel):
    """One row of the table: a `part` of the contract, what it expects, what was found, and how to mend a misfit."""

    part: str
    expected: str
    found: str
    ok: bool
    advice: str = ""


def check_policy(policy: Policy, robot: Robot | None) -> list[Check]:
    """What the contract expects, against what the network and the robot have."""
    contract = policy.contract
    if robot is None and not contract.joints and (checks := _for_any_robot(policy)):
        return checks
    checks = [*_joints(contract, robot), *_frame(contract, robot)] if robot else []
    checks += [_term(term, contract, robot) for term in contract.observations]
    checks += _lengths(contract, robot)
    if robot and all(check.ok for check in checks):
        checks += _poses(contract, robot)
    if isinstance(policy.network, Network):
        checks += [*_inputs(policy.network, contract, robot), _output(policy.network, contract, robot)]
    return checks


def _for_any_robot(policy: Policy) -> list[Check]:
    """A contract that leaves its joints to the robot must fit the network with some number of them."""
    contract, network, action = policy.contract, policy.network, policy.contract.action
    if not isinstance(network, Network):
        return []
    output = network.outputs.get(network.action_output(action.output, network.recurrent(contract.recurrent)) or "")
    given = action.slice[1] - action.slice[0] if action.slice else ((output and output.size) or 0) // action.chunk
    fewest = len(action.joints or ()) or given
    if not fewest:
        return []

    def table(count: int) -> list[Check]:
        return check_policy(replace(policy, contract=contract.model_copy(update={"joints": tuple(range(count))})), None)

    for checks in map(table, range(fewest, MOST_JOINTS + 1) if action.joints else [fewest]):
        if all(check.ok for check in checks):
            return checks
    # If half as many joints fit all but the output, that output is likely a mean beside a log-std.
    halved = table(fewest // 2) if not action.joints and fewest % 2 == 0 else []
    return halved if [check.part for check in halved if not check.ok] == ["actions"] else table(fewest)


def require_fit(policy: Policy, robot: Robot | None) -> None:
    """Raise InputError, with the table and its advice, unless the contract fits its network and `robot`."""
    checks = check_policy(policy, robot)
    if not all(check.ok for check in checks):
        target = f"the {robot.title}" if robot else "its contract"
        advice = "".join(f"{line}\n" for line in advice_of(checks))
        raise InputError(
            f"{policy.name} does not fit {target} (contract: {policy.source}).\n{as_table(checks)}\n{advice}"
            "Use a policy trained for this robot, or correct the contract and give it with `contract`."
        )


def advice_of(checks: Sequence[Check]) -> list[str]:
    """What to do about the checks that failed, with each sentence once."""
    return list(dict.fromkeys(check.advice for check in checks if check.advice and not check.ok))


def as_table(checks: Sequence[Check]) -> str:
    """The checks as lines of text, in columns."""
    rows = [("", "part", "expected", "found")]
    rows += [("" if check.ok else "wrong", check.part, check.expected, check.found) for check in checks]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def input_width(terms: Sequence[Term], contract: Contract, robot: Robot | None) -> int | None:
    """The values that these terms give with their history; None if one's width is not known."""
    widths = [(term_width(term, contract, robot) or 0) * term.history for term in terms]
    return sum(widths) if all(widths) else None


def _listed(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:LISTED])) + (", ..." if len(names) > LISTED else "")


def _joints(contract: Contract, robot: Robot) -> Iterator[Check]:
    action = contract.action
    groups: list[Sequence[JointName] | None] = [contract.joints, action.joints, list(action.binary)]
    groups.append(action.commanded)
    groups += [[name for name in term.joints or () if name is not None] for term in contract.observations]
    groups += [list(pose) for pose in (contract.default_pose, contract.start_pose) if isinstance(pose, dict)]
    groups.append([name for name in contract.settings if name != EVERY_JOINT])
    named = list(dict.fromkeys(name for group in groups for name in group or ())) or list(robot.joint_names)
    absent = [name for name in named if joint_index(robot, name) is None]
    has = f"{len(robot.joints)} on the {robot.title}"
    if contract.joints and all(isinstance(name, int) for name in contract.joints):
        # Numbers say nothing about which robot is meant, so at least their count must be the robot's.
        ok = not absent and len(contract.joints) == len(robot.joints)
        yield Check(part="joints", expected=f"{len(contract.joints)}, by number", found=has, ok=ok)
    else:
        found = f"{has}, which lacks {_listed(absent)}" if absent else has
        yield Check(part="joints", expected=f"{len(contract.joints or named)}", found=found, ok=not absent)
    driven = [joint_index(robot, name) for name in contract.action_joints or robot.joint_names]
    for part, names in (("joints", contract.joints or ()), ("action joints", action.joints or ())):
        if not absent and len({joint_index(robot, name) for name in names}) < len(names):
            yield Check(part=part, expected="each joint once", found="one twice", ok=False)
    if not absent and (idle := [name for name in action.binary if joint_index(robot, name) not in driven]):
        yield Check(part="binary action", expected="joints with an action", found=_listed(idle), ok=False)
    # A command can be added to an angle, but not to a step or to a choice of two.
    takes_steps = action.mode in ("incremental", "relative")
    closed = driven if takes_steps else [joint_index(robot, name) for name in action.binary]
    if not absent and (both := [name for name in action.commanded if joint_index(robot, name) in closed]):
        expected = "joints with no action, or an offset or absolute one"
        yield Check(part="commanded joints", expected=expected, found=_listed(both), ok=False)
    past = [name for term in contract.observations if term.kind == "past_action" for name in term.joints or ()]
    if not absent and (idle_past := [n for n in past if n is not None and joint_index(robot, n) not in driven]):
        yield Check(part="past_action", expected="joints with an action", found=_listed(idle_past), ok=False)


def _frame(contract: Contract, robot: Robot) -> Iterator[Check]:
    """Only a frame that does not fit."""
    try:
        frame = frame_of(contract, robot)
    except InputError as error:
        cause = str(error).partition("\n")[0]
        advice = (
            f"A frame is a model's URDF or MJCF, {{}} for the robot's own angles, or for an SO-100 or SO-101 one of "
            f"{', '.join(KNOWN_FRAMES)}."
        )
        yield Check(part="frame", expected=str(contract.frame), found=cause, ok=False, advice=advice)
        return
    if absent := [name for name in (*frame.zeros, *frame.directions) if name not in robot.joint_names]:
        advice = f"A frame names joints as the {robot.title} does: {', '.join(robot.joint_names)}."
        yield Check(part="frame", expected=_listed(absent), found="no such joint", ok=False, advice=advice)


def _term(term: Term, contract: Contract, robot: Robot | None) -> Check:
    width = term_width(term, contract, robot)
    expected = f"{term.width or width or '?'} values" + (f" × {term.history} ticks" if term.history > 1 else "")
    if term.kind == IMAGE:
        expected = f"the camera {term.camera}" + (f" × {term.history} ticks" if term.history > 1 else "")
    fault, advice = None, ""
    if term.kind not in KINDS:
        fault = "no sensor or known term gives this"
        advice = f"The known terms are {', '.join(KINDS)}. Add your own with register_term, in a file of `terms`."
    elif term.names and term.kind in PER_JOINT:
        fault = "`names`, which are for commands: choose joints with `joints`"
    elif robot and (lacking := lacking_parts(term, robot)):
        fault = f"the {robot.title} has no {lacking[0]}"
    elif robot and term.kind in PER_JOINT and (width or 0) - (term.joints or ()).count(None) > len(robot.joints):
        fault = f"{len(robot.joints)} joints"
    elif width and term.width not in (None, width):
        fault = f"{width} values"
    return Check(part=term.label or term.kind, expected=expected, found=fault or expected, ok=not fault, advice=advice)


def _lengths(contract: Contract, robot: Robot | None) -> Iterator[Check]:
    """Only the lists whose length is wrong."""
    every_joint = robot.joint_names if robot else ()
    joints, driven = len(contract.joints or every_joint), len(contract.action_joints or every_joint)
    action = contract.action
    lists: list[tuple[str, object, int | None]] = [
        ("default_pose", contract.default_pose, joints),
        ("start_pose", contract.start_pose, joints),
        ("action scale", action.scale, driven),
        ("action offset", action.offset, driven),
        ("action speed_limit", action.speed_limit, driven),
        ("action smoothing", action.smoothing, driven),
    ]
    if contract.normalisation:
        whole = input_width([term for term in contract.observations if term.kind != IMAGE], contract, robot)
        lists.append(("normalisation mean", contract.normalisation.mean, whole))
        lists.append(("normalisation std", contract.normalisation.std, whole))
    if action.target_clip and isinstance(action.target_clip[0], tuple):
        lists.append(("action target_clip", action.target_clip, driven))
    stored = 0
    for term in contract.observations:
        width, name = term_width(term, contract, robot), term.label or term.kind
        lists += [(f"{name} scale", term.scale, width), (f"{name} offset", term.offset, width)]
        stored += (width or 0) * max(other.history + other.delay for other in contract.observations)
    for part, values, length in lists:
        if isinstance(values, tuple) and length and len(values) != length:
            yield Check(part=part, expected=f"{length} numbers", found=f"{len(values)} numbers", ok=False)
    if stored > 10 * MAX_WIDTH:
        yield Check(part="history", expected=f"at most {10 * MAX_WIDTH} values", found=str(stored), ok=False)


def _poses(contract: Contract, robot: Robot) -> Iterator[Check]:
    """A pose beyond the joint's range is most often one in degrees."""
    joints = JointMap(contract, robot)
    poses = {"start": joints.start_pose}
    if contract.start_pose and (contract.action.mode == "offset" or any(t.relative for t in contract.observations)):
        poses["default"] = joints.default_pose
    for name, pose in poses.items():
        for joint, angle in zip(robot.joints, pose, strict=True):
            if abs(angle - np.clip(angle, *joint.range)) > POSE_TOLERANCE:
                found = f"a range of {joint.range[0]:.3g} to {joint.range[1]:.3g} rad"
                yield Check(part=f"{name} of {joint.name}", expected=f"{angle:.3g} rad", found=found, ok=False)


def _inputs(network: Network, contract: Contract, robot: Robot | None) -> Iterator[Check]:
    recurrent = network.recurrent(contract.recurrent)
    tensors = observed_inputs(network, contract)
    every_input = ", ".join(map(str, network.inputs.values()))
    for (name, terms), tensor in zip(contract.inputs.items(), tensors, strict=True):
        if tensor and terms[0].kind == IMAGE:
            yield _image_input(tensor, terms, contract)
            continue
        width = input_width(terms, contract, robot)
        ok = bool(tensor and tensor.dtype not in (None, np.uint8) and (not width or tensor.size in (None, width)))
        found = f"{tensor.size or '?'} values: {tensor}" if tensor else f"no such input, or several: {every_input}"
        part = f"input {name or ''}".strip()
        yield Check(part=part, expected=f"{width or '?'} values", found=found, ok=ok, advice="" if tensor else FEEDING)
        if tensor and width and tensor.size == width and not _history_fits(tensor, terms, contract, robot):
            expected = f"{terms[0].history} ticks {contract.history_layout}"
            yield Check(part="history_layout", expected=expected, found=f"other axes: {tensor}", ok=False)
    for name, output in recurrent.items():
        state, following = network.inputs.get(name), network.outputs.get(output)
        ok = bool(state and following and state.size and following.size in (None, state.size))
        yield Check(part=f"state {name}", expected=f"fed by {output}", found=f"{state} from {following}", ok=ok)
    for tensor in network.inputs.values():
        if tensor.name not in recurrent and tensor not in tensors and all(tensors):
            yield Check(
                part=f"input {tensor.name}", expected="nothing feeds it", found=str(tensor), ok=False, advice=FEEDING
            )


def _image_input(tensor: Tensor, terms: Sequence[Term], contract: Contract) -> Check:
    pictures = sum(term.history for term in terms)
    part, expected = f"input {tensor.name}", f"{pictures} picture{'s' * (pictures > 1)}"
    try:
        found = image_format(terms, tensor, contract.history_layout == "by_frame")
    except InputError as error:
        cause, _, advice = str(error).partition(".\n")
        return Check(part=part, expected=expected, found=f"{tensor} has {cause}", ok=False, advice=advice)
    return Check(part=part, expected=expected, found=f"{found}: {tensor}", ok=True)


def _history_fits(tensor: Tensor, terms: Sequence[Term], contract: Contract, robot: Robot | None) -> bool:
    """An input with an axis for time must get each tick's values in that tick's place."""
    axes = [size for size in tensor.shape if size and size > 1]
    ticks, by_frame = terms[0].history, contract.history_layout == "by_frame"
    if len(axes) < 2 or ticks == 1 or any(term.history != ticks for term in terms) or not (by_frame or ticks in axes):
        return True
    widths = [term_width(term, contract, robot) or 0 for term in terms]
    fed = np.concatenate([np.arange(ticks).repeat(width) for width in ([sum(widths)] if by_frame else widths)])
    return any((fed.reshape(axes) == along).all() for along in np.indices(axes, sparse=True))


def is_crosswise(shape: Sequence[int | None], ticks: int, joints: int) -> bool:
    """Whether a chunk of actions has its joints before its ticks."""
    return ticks != joints and min(ticks, joints) > 1 and tuple(shape[-2:]) == (joints, ticks)


def _output(network: Network, contract: Contract, robot: Robot | None) -> Check:
    action = contract.action
    driven = len(contract.action_joints or (robot.joint_names if robot else ()))
    expected = f"{driven or '?'} values" + (f" × {action.chunk} ticks" if action.chunk > 1 else "")
    name = network.action_output(action.output, network.recurrent(contract.recurrent))
    if name is None:
        found = f"no such output, or several: {', '.join(map(str, network.outputs.values()))}"
        likely = next((name for name in network.outputs if name in MEAN_NAMES), "NAME")
        advice = f'Name the output that holds the actions, or their mean: {{"action": {{"output": "{likely}"}}}}.'
        return Check(part="actions", expected=expected, found=found, ok=False, advice=advice)
    tensor = network.outputs[name]
    if action.slice and tensor.shape and (last := tensor.shape[-1]):
        start, end = action.slice
        if end > last:
            return Check(part="actions", expected=f"values {start} to {end}", found=str(tensor), ok=False)
        tensor = tensor._replace(name=f"{name}[{start}:{end}]", shape=(*tensor.shape[:-1], end - start))
    if is_crosswise(tensor.shape, action.chunk, driven):
        return Check(part="actions", expected=f"axes [{action.chunk} ticks, {driven}]", found=str(tensor), ok=False)
    ok = not driven or tensor.size in (None, driven * action.chunk)
    advice = ""
    if tensor.size == 2 * driven * action.chunk and not action.slice:
        advice = (
            f'If the output is a mean beside a log-std, take the mean with {{"action": {{"slice": [0, {driven}]}}}}. '
            'Add "tanh": true if the trainer squashes it afterwards, as SAC does.'
        )
    return Check(
        part="actions", expected=expected, found=f"{tensor.size or '?'} values: {tensor}", ok=ok, advice=advice
    )
