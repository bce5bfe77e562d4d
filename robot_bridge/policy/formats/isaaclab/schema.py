"""The entries of `env.yaml` that bear on a contract, under Isaac Lab's own names."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field

from robot_bridge.policy.formats.names import Foreign, TermOptions

Patterns = Annotated[list[str], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]
"""Regular expressions for names. Isaac Lab also takes a single one."""

PerJoint = float | dict[str, float]
"""One number for all joints, or numbers by pattern."""

Span = tuple[float, float]


class Placement(Foreign):
    """An asset's `init_state`."""

    pos: tuple[float, float, float] = (0.0, 0.0, 0.0)
    rot: tuple[float, float, float, float] | None = None
    joint_pos: dict[str, float] = {}
    joint_vel: dict[str, float] = {}


class SpawnCfg(Foreign):
    """Where an asset's model comes from."""

    asset_path: str | None = None
    usd_path: str | None = None


class ActuatorCfg(Foreign):
    """A group of joints' drives. Each release of Isaac Lab has another name for their speed cap."""

    joint_names_expr: Patterns = []
    joint_velocity_limit: PerJoint | None = None
    velocity_limit_sim: PerJoint | None = None
    velocity_limit: PerJoint | None = None

    @property
    def speed_cap(self) -> PerJoint | None:
        """Since `velocity_limit_sim` came, `velocity_limit` no longer caps a joint's speed."""
        if self.model_fields_set & {"joint_velocity_limit", "velocity_limit_sim"}:
            return self.joint_velocity_limit or self.velocity_limit_sim
        return self.velocity_limit


class AssetCfg(Foreign):
    """A robot or an object of the scene."""

    spawn: SpawnCfg | None = None
    init_state: Placement = Placement()
    actuators: dict[str, ActuatorCfg | None] = {}
    soft_joint_pos_limit_factor: float = Field(1.0, gt=0)
    joint_ordering: list[str] | str | None = None


class EntityCfg(Foreign):
    """The asset, and the joints or bodies of it, that a term looks at."""

    name: str = "robot"
    joint_names: Patterns | None = None
    joint_ids: list[int] | int | str | None = None  # Text stands for a slice that is not the whole.
    body_names: Patterns | None = None
    preserve_order: bool = False


class TermParams(Foreign):
    """The arguments of a term's function."""

    model_config = ConfigDict(extra="allow")

    asset_cfg: EntityCfg | None = None
    object_cfg: EntityCfg | None = None
    command_name: str | None = None
    action_name: str | None = None
    pose_range: dict[str, Span] | None = None


class FunctionCfg(Foreign):
    """A reward, an event or an observation. `func` is `module:name`."""

    func: str
    params: TermParams = TermParams()


class ObservationCfg(FunctionCfg, TermOptions):
    """One observation term."""

    modifiers: list[Any] | None = None
    delay_min_lag: int = 0


class GroupCfg(Foreign):
    """A group of observations. Its other entries are its terms, in order."""

    model_config = ConfigDict(extra="allow")

    concatenate_terms: bool = True
    history_length: int | None = None
    flatten_history_dim: bool = True
    history_order: str = "term"


class ActionCfg(Foreign):
    """One action term. `class_type` is `module:name`."""

    class_type: str
    asset_name: str = "robot"
    joint_names: Patterns = []
    preserve_order: bool = False
    scale: PerJoint | list[float] = 1.0
    offset: PerJoint | list[float] = 0.0
    clip: dict[str, Span] | None = None
    use_default_offset: bool = True
    use_zero_offset: bool = True
    rescale_to_limits: bool = True
    alpha: PerJoint = 1.0
    open_command_expr: dict[str, float] = {}
    close_command_expr: dict[str, float] = {}
    threshold: float = 0.5
    positive_threshold: bool = True


class CommandCfg(Foreign):
    """One source of commands."""

    class_type: str
    body_name: Patterns | None = None
    make_quat_unique: bool = False
    ranges: dict[str, Any] | None = None


class SimCfg(Foreign):
    """The simulator's settings."""

    dt: float = Field(gt=0)
    physics: Any = None
    physx: Any = None


class EnvCfg(Foreign):
    """The whole file. An environment of the direct workflow has no `observations` and no `actions`."""

    sim: SimCfg
    decimation: int = Field(ge=1)
    scene: dict[str, Any] = {}
    observations: dict[str, GroupCfg | None] | None = None
    actions: dict[str, ActionCfg | None] | None = None
    commands: dict[str, CommandCfg | None] | None = None
    rewards: dict[str, Any] | None = None
    events: dict[str, Any] | None = None

    @property
    def is_version_3(self) -> bool:
        """Isaac Lab 3 replaced `sim.physx` with `sim.physics`."""
        return self.sim.model_fields_set & {"physics", "physx"} == {"physics"}

    @property
    def quaternion_order(self) -> str:
        """Isaac Lab 3 moved w to the end."""
        return "xyzw" if self.is_version_3 else "wxyz"


def short_name(function: str) -> str:
    """The name in `module:name`."""
    return function.rpartition(":")[2]


def stock_name(function: str) -> str | None:
    """The name of one of Isaac Lab's own functions or classes. None for a project's, whatever that is called."""
    package = function.partition(":")[0].partition(".")[0]
    is_stock = package in ("isaaclab", "isaaclab_experimental", "isaaclab_tasks") or function.startswith("omni.isaac.")
    return short_name(function) if is_stock else None
