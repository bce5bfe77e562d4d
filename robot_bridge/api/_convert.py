"""`convert`: a LeRobot ACT checkpoint as one ONNX policy."""

import logging
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field

from robot_bridge.checkpoints.act import act_model
from robot_bridge.checkpoints.checkpoint import find_checkpoint, read_config
from robot_bridge.checkpoints.contract import ContractWriter
from robot_bridge.checkpoints.dataset import find_dataset, read_info
from robot_bridge.checkpoints.processors import AFTER, BEFORE, read_processor
from robot_bridge.checkpoints.trial import require_working
from robot_bridge.checkpoints.units import PolicyUnits
from robot_bridge.errors import InputError
from robot_bridge.files import Document
from robot_bridge.outputs import require_free, results_file, write_result
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.writing import with_contract
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import StrPath

logger = logging.getLogger(__name__)


class ConvertResult(Document):
    """What `convert` made.

    Attributes:
        out: The ONNX file, if one was written.
        checkpoint: The folder that was read.
        dataset: The dataset that gave the joints' names and the rate, if one was found.
        contract: The policy's, as the file holds it.
        notes: What had to be assumed, and what to beware of.
        onnx: The file's content.
    """

    out: Path | None
    checkpoint: Path
    dataset: Path | None
    contract: Contract
    notes: list[str]
    onnx: bytes = Field(exclude=True, repr=False)


def convert(
    checkpoint: StrPath,
    *,
    out: StrPath | Literal[False] | None = None,
    dataset: StrPath | None = None,
    rate: float | None = None,
    units: PolicyUnits | None = None,
    robot: StrPath | Robot = "so101",
    overwrite: bool = False,
) -> ConvertResult:
    """Turn a LeRobot ACT checkpoint into one ONNX file, with its normalisation and its contract.

    It needs neither LeRobot nor PyTorch, and runs no code from the checkpoint.

    Args:
        checkpoint: Its pretrained_model folder, or a training run's folder, whose last checkpoint is taken.
        out: The ONNX file. By default a new one under ./out; False writes nothing.
        dataset: The folder of the dataset that it was trained on. By default, where the checkpoint says that is.
        rate: The control rate in Hz. By default, the dataset's.
        units: Of the dataset's angles, where `percent` is LeRobot's -100..100. By default, what the statistics show.
        robot: The name or TOML file of the robot that it was trained on.
        overwrite: Whether `out` may replace a file.
    """
    if units not in (None, *get_args(PolicyUnits)):
        raise InputError(f"`units` cannot be {units!r}.\nGive deg, percent or rad.")
    if out and Path(out).suffix.casefold() != ".onnx":
        raise InputError(f"{out} is not named as an ONNX file.\nUse a name like policy.onnx for `out`.")
    require_free([out] if out else [], overwrite)
    description, folder = load_robot(robot), find_checkpoint(checkpoint)
    config, before, after = read_config(folder), read_processor(folder, BEFORE), read_processor(folder, AFTER)
    found = find_dataset(folder, dataset)
    writer = ContractWriter(folder, config, before, read_info(found) if found else None, description)
    contract = writer.contract(rate, units)
    onnx = with_contract(act_model(folder, config, before, after), contract)
    require_working(onnx, contract, description, folder)

    notes = writer.assumptions
    if unscaled := [*before.unscaled, *after.unscaled]:
        notes.append(f"The checkpoint has no statistics of {', '.join(unscaled)}, so as in LeRobot they go unscaled.")
    if config.temporal_ensemble_coeff is not None:
        notes.append(
            "The policy ensembles its chunks, so the whole network runs in every tick. If that is too slow, set "
            f"temporal_ensemble_coeff to null and n_action_steps to {config.chunk_size} in config.json, "
            "and convert again."
        )
    for note in notes:
        logger.warning(note)
    written = None
    if out is not False:
        with results_file(out, "policy", ".onnx", overwrite) as path:
            written = write_result(path, onnx, overwrite or out is None)
    return ConvertResult(out=written, checkpoint=folder, dataset=found, contract=contract, notes=notes, onnx=onnx)
