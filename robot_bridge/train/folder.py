"""A training's files. They are whole after every checkpoint, so even a killed training keeps its best policy."""

from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.files import read_json, validated
from robot_bridge.outputs import Content, write_results
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.writing import embed_contract
from robot_bridge.train.result import TrainResult

POLICY, RESULT, REPORT, STATE = "policy.onnx", "training.json", "training.html", "checkpoints/learner.pt"
MAIN_FILES = POLICY, RESULT, REPORT, STATE


def checkpoint_name(samples: int) -> str:
    """Such names sort in the order of training."""
    return f"sample-{samples:010d}.onnx"


class TrainingFolder:
    """The folder at `path`, which the caller has checked that it may write."""

    def __init__(self, path: Path) -> None:
        self.path, self.state = path, path / STATE

    def earlier(self) -> TrainResult:
        """The training that the folder holds. Raises InputError."""
        if not all((self.path / name).is_file() for name in (POLICY, RESULT, STATE)):
            raise InputError(f"{self.path} holds no training to resume.\nName a folder that train has written.")
        return validated(TrainResult, read_json(self.path / RESULT), self.path / RESULT, "training's result")

    def write_checkpoint(self, result: TrainResult, policy: bytes, state: bytes) -> None:
        """Add the result's last checkpoint, and remove what an overwritten training left."""
        newest, checkpoints = result.checkpoints[-1].name, self.state.parent
        names = {checkpoint.name for checkpoint in result.checkpoints}
        stale = [path for path in checkpoints.glob(f"sample-{'[0-9]' * 10}.onnx") if path.name not in names]
        result.policy, result.report = str(self.path / POLICY), None
        files: dict[Path, Content] = dict.fromkeys([*stale, self.path / REPORT])
        files |= {checkpoints / newest: policy, self.state: state, self.path / RESULT: result}
        if result.best == newest:
            files[self.path / POLICY] = policy
        write_results(files, overwrite=True)

    def write_contract(self, contract: Contract) -> None:
        """Put another contract into the policy."""
        embed_contract(self.path / POLICY, contract, self.path / POLICY, overwrite=True)

    def write_ending(self, result: TrainResult, page: str) -> None:
        """Add the verdict and the report."""
        result.report = str(self.path / REPORT)
        write_results({self.path / RESULT: result, self.path / REPORT: page}, overwrite=True)
