"""`agent.yaml`: what the learning library did to observations and actions outside the network."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.policy.formats.files import read_content
from robot_bridge.policy.formats.names import Foreign


@dataclass(frozen=True)
class Agent:
    """A learning library's part in a contract. The environment got `action_gain * clip(output)`.

    Attributes:
        action_clip: The bound on the network's output, on either side of 0.
        action_gain: What the clipped output was multiplied by.
        observation_clip: The bound on every observed value.
        groups: The observation groups that the network sees, in order. Empty for Isaac Lab's default.
        normalised_by: The setting that turned on a normaliser which an export may leave out.
        normalised_clip: The bound on what that normaliser gives.
        mean_outputs: What exports call the output that holds the actions, if it needs no squashing.
    """

    action_clip: float | None = None
    action_gain: float = 1.0
    observation_clip: float | None = None
    groups: tuple[str, ...] = ()
    normalised_by: str | None = None
    normalised_clip: float = 5.0
    mean_outputs: tuple[str, ...] = ()


class _RslRl(Foreign):
    clip_actions: float | None = Field(None, gt=0)
    obs_groups: dict[str, list[str]] | None = None


class _RlGamesEnv(Foreign):
    clip_actions: float = Field(math.inf, gt=0)
    clip_observations: float = Field(math.inf, gt=0)
    obs_groups: dict[str, list[str] | None] | None = None


class _RlGamesConfig(Foreign):
    clip_actions: bool = True
    normalize_input: bool = False


class _RlGames(Foreign):
    env: _RlGamesEnv = _RlGamesEnv()
    config: _RlGamesConfig = _RlGamesConfig()
    algo: dict[str, Any] = {}


class _Skrl(Foreign):
    agent: dict[str, Any]


class _Sb3(Foreign):
    normalize_input: bool = False
    clip_obs: float = Field(100.0, gt=0)


def _rsl_rl(content: dict[str, Any], path: Path, is_version_3: bool) -> Agent:
    """Its exporter puts the normaliser into the network."""
    file = validated(_RslRl, content, path, "rsl_rl configuration")
    sets = file.obs_groups or {}
    groups = sets.get("student") or sets.get("actor") or sets.get("policy") or []
    return Agent(action_clip=_finite(file.clip_actions), groups=tuple(groups))


def _rl_games(content: dict[str, Any], path: Path, is_version_3: bool) -> Agent:
    """Unless `config.clip_actions` is off, it clips to ±1 and stretches that over the environment's bounds."""
    file = validated(_RlGames, content["params"], path, "rl_games configuration")
    bound = _finite(file.env.clip_actions)
    return Agent(
        action_clip=1.0 if file.config.clip_actions else bound,
        action_gain=(bound or 1.0) if file.config.clip_actions else 1.0,
        observation_clip=_finite(file.env.clip_observations),
        groups=tuple((file.env.obs_groups or {}).get("obs") or ()),
        normalised_by="normalize_input" if file.config.normalize_input else None,
        mean_outputs=("mu", "mus") if file.algo.get("name") == "a2c_continuous" else (),
    )


def _skrl(content: dict[str, Any], path: Path, is_version_3: bool) -> Agent:
    """Its `clip_actions` clips to the action space, which Isaac Lab leaves unbounded."""
    settings = validated(_Skrl, content, path, "skrl configuration").agent
    normalisers = [key for key in ("observation_preprocessor", "state_preprocessor") if settings.get(key)]
    return Agent(normalised_by=next(iter(normalisers), None), mean_outputs=("mean_actions", "mean", "mu"))


def _sb3(content: dict[str, Any], path: Path, is_version_3: bool) -> Agent:
    """It clips to the bounds that Isaac Lab's wrapper gives it, which version 3 narrowed."""
    file = validated(_Sb3, content, path, "Stable-Baselines3 configuration")
    return Agent(
        action_clip=1.0 if is_version_3 else 100.0,
        normalised_by="normalize_input" if file.normalize_input else None,
        normalised_clip=file.clip_obs,
    )


LIBRARIES: dict[tuple[str, ...], Callable[[dict[str, Any], Path, bool], Agent]] = {
    ("params",): _rl_games,
    ("models", "trainer"): _skrl,
    ("n_timesteps", "policy_kwargs", "n_steps"): _sb3,
    ("num_steps_per_env", "clip_actions", "algorithm"): _rsl_rl,
}
"""Each library's reader, under the top-level keys that only its files have."""


def read_agent(path: Path, is_version_3: bool = False) -> Agent:
    """What an `agent.yaml` of rsl_rl, rl_games, skrl or Stable-Baselines3 says."""
    content = read_content(path)
    for keys, reader in LIBRARIES.items():
        if any(key in content for key in keys):
            return reader(content, path, is_version_3)
    raise InputError(
        f"{path} is not from rsl_rl, rl_games, skrl or Stable-Baselines3, so its clipping is not known.\n"
        "Move it away, and state any clip of the actions in a contract."
    )


def symmetric(bound: float | None) -> list[float] | None:
    """A contract's clip, from a bound on either side of 0."""
    return None if bound is None else [-bound, bound]


def _finite(bound: float | None) -> float | None:
    return bound if bound and math.isfinite(bound) else None
