"""An `Environment` behind Gymnasium's interfaces."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from robot_bridge.errors import InputError
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.observation import open_bounds
from robot_bridge.tasks.environment import Environment
from robot_bridge.types import Array

Info = dict[str, Any]


class TaskVectorEnv(VectorEnv[Array, Array, Array]):
    """A task on many simulated robots, as a Gymnasium vector environment. `make_env` builds it.

    An episode is `terminated` by what would stop `run`: a fall or a blocked joint. As is Gymnasium's default, the step
    after an episode's last ignores its action, and gives the first observation of the next.

    Attributes:
        contract: What a policy that is trained here must carry.
        environment: The simulation behind it. A `reset` with a seed replaces it.
    """

    def __init__(self, build: Callable[[int], Environment], seed: int) -> None:
        self._build, self.environment = build, build(seed)
        self.contract: Contract = self.environment.contract
        self.num_envs, controller = len(self.environment), self.environment.controller
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        seen = None if self.contract.normalisation else self.contract.observation_clip
        self.single_observation_space = Box(*open_bounds(seen), controller.observation.shape[1:], np.float32)
        self.single_action_space = Box(*open_bounds(self.contract.action.clip), controller.action.shape[1:], np.float32)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._ended: Array | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        """Start new episodes: everywhere, or where `options["reset_mask"]` is true. Equal seeds give equal episodes."""
        super().reset(seed=seed)
        if seed is not None:
            self.environment, self._ended = self._build(seed), None
        mask = (options or {}).get("reset_mask")
        if mask is None or self._ended is None:
            mask, self._ended = np.ones(self.num_envs, bool), np.zeros(self.num_envs, bool)
        self.environment.reset(mask)
        self._ended = self._ended & ~mask
        return self.environment.observe().copy(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        """Take one tick, and return the observations, rewards, terminations, truncations and an empty info."""
        if self._ended is None:
            raise InputError("no episode has begun.\nCall `reset` first.")
        reward, failed, timed_out = (values * ~self._ended for values in self.environment.step(actions))
        self.environment.reset(self._ended)
        self._ended = failed | timed_out
        return self.environment.observe().copy(), reward, failed, timed_out, {}

    def single(self) -> "TaskEnv":
        """This environment, which must have `num_envs=1`, as a plain `gymnasium.Env`."""
        if self.num_envs != 1:
            raise InputError(f"a plain environment has one robot, not {self.num_envs}.\nMake it with `num_envs=1`.")
        return TaskEnv(self)


class TaskEnv(gymnasium.Env[Array, Array]):
    """A task on one simulated robot, for libraries and checks that take no vector environment.

    Attributes:
        contract: What a policy that is trained here must carry.
    """

    def __init__(self, vector: TaskVectorEnv) -> None:
        self._vector, self.contract = vector, vector.contract
        self.observation_space, self.action_space = vector.single_observation_space, vector.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        """Start an episode on a newly drawn robot."""
        super().reset(seed=seed)
        return self._vector.reset(seed=seed)[0][0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        """Take one tick."""
        observation, reward, failed, timed_out, _ = self._vector.step(np.asarray(action)[None])
        return observation[0], float(reward[0]), bool(failed[0]), bool(timed_out[0]), {}
