"""Rhoban BAM's logs of one servo on a pendulum bench: a JSON header with a list of `entries`."""

from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AliasChoices, BaseModel, ConfigDict, Field
from pydantic_core import from_json

from robot_bridge.errors import InputError
from robot_bridge.files import validated
from robot_bridge.logs.bench_weights import Loads, loads_beside, read_loads, weight_on_arm
from robot_bridge.logs.checks import NotALog
from robot_bridge.logs.config import LogConfig
from robot_bridge.logs.joints import joint_order
from robot_bridge.logs.log import Log, PendulumLoad
from robot_bridge.logs.repairs import repaired
from robot_bridge.logs.unpack import log_name, unpack
from robot_bridge.types import Array

MAX_BAM_BYTES = 32 * 2**20
MAX_BAM_ITEMS = 2_000_000
_LOAD_SIGN_BIT = 1024


class _BamLog(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    mass: float = Field(ge=0, le=100)
    length: float = Field(ge=0, le=10)
    arm_mass: float | None = Field(None, ge=0, le=100, validation_alias=AliasChoices("arm_mass", "arm-mass"))
    kp: int = Field(ge=1, le=254)
    kd: int = Field(0, ge=0, le=254)
    ki: int = Field(0, ge=0, le=254)
    max_torque: float = Field(100, ge=0.1, le=100, description="Percent of full duty")
    vin: float | None = Field(None, gt=0, le=30)
    motor: str = "sts3215"
    entries: list[Any]


def read_bam(path: Path, config: LogConfig) -> list[Log]:
    """The one log in a BAM file."""
    bam = validated(_BamLog, _parse(path), path, "BAM log")
    robot = config.robot_or("pendulum")
    if len(robot.joints) > 1:
        joint_order(robot, ["joint"], path)
    loads = config.bench_loads
    if loads is None and (beside := loads_beside(path)):
        loads = read_loads(beside)
    t, goal, position = (_required(bam, key, path) for key in ("timestamp", "goal_position", "position"))
    voltage, enabled = _measured(bam, "input_volts", path), _column(bam, "torque_enable", path)
    supply = (config.supply or bam.vin) if voltage is None else round(float(np.median(voltage[~np.isnan(voltage)])), 2)
    if supply is not None and not 0 < supply <= 30:
        raise InputError(f"{path} gives a supply of {supply:g} V.\nCheck that input_volts is in volts.")
    gains = {"p": bam.kp, "i": bam.ki, "d": bam.kd, "duty_cap": round(10 * bam.max_torque)}
    load, notes = _load(bam, loads, path)
    log = Log(
        name=log_name(path),
        source=str(path),
        robot=robot,
        t=t[:, 0],
        goal_t=t[:, 0],
        goal=goal,
        position=position,
        settings=(robot.settings[0].model_copy(update=gains),),
        powered=enabled != 0,
        duty=_duty(_measured(bam, "torque", path)),
        voltage=voltage,
        supply_voltage=supply,
        variant=_variant(bam.motor, supply, path),
        load=load,
        notes=notes,
    )
    return [repaired(log, lambda row: f"entry {row + 1}")]


def _parse(path: Path) -> Any:
    content = unpack(path, MAX_BAM_BYTES)
    if len(content) > MAX_BAM_ITEMS and sum(map(content.count, b",[{")) > MAX_BAM_ITEMS:
        raise InputError(f"{path} holds over the limit of {MAX_BAM_ITEMS:,} values.\nSplit it into shorter logs.")
    try:
        document = from_json(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}.\nIf it is cut off, copy it again.") from None
    if not isinstance(document, dict) or "entries" not in document:
        raise NotALog(f'{path} is JSON, but not a BAM log: it has no "entries".\nCheck that it is the right file.')
    return document


def _column(bam: _BamLog, key: str, path: Path) -> Array:
    """Shape (rows, 1), with NaN where an entry lacks `key`."""
    try:
        return np.array(list(map(dict.get, bam.entries, repeat(key))), float).reshape(len(bam.entries), 1)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{path} has an entry whose {key} is not a number.\nFix or delete that entry.") from None


def _required(bam: _BamLog, key: str, path: Path) -> Array:
    values = _column(bam, key, path)
    if np.isnan(values).all():
        raise InputError(f"{path} has no entries with a {key}.\nCheck that it is a whole BAM log.")
    return values


def _measured(bam: _BamLog, key: str, path: Path) -> Array | None:
    """None for a signal that is absent, or that the recorder filled with zeros."""
    values = _column(bam, key, path)
    is_number = np.isfinite(values)
    return np.where(is_number, values, np.nan) if values[is_number].any() else None


def _duty(torque: Array | None) -> Array | None:
    """K-Scale's `torque` is the load register over 100, whose sign bit is set when driving towards larger angles."""
    if torque is None or not 0 <= np.nanmin(torque) <= np.nanmax(torque) < 2 * _LOAD_SIGN_BIT / 100:
        return None
    register = np.round(100 * torque)
    if np.nanmax(np.abs(register - 100 * torque)) > 0.01:
        return None
    return np.where(register >= _LOAD_SIGN_BIT, register - _LOAD_SIGN_BIT, -register) / 1000


def _variant(motor: str, supply: float | None, path: Path) -> str | None:
    if "3250" in motor:
        return "sts3250"
    if "3215" not in motor:
        raise InputError(f"{path} is a log of a {motor[:40]!r} motor.\nUse logs of a Feetech STS3215 or STS3250.")
    return None if supply is None else "sts3215-12v" if supply > 9 else "sts3215-7.4v"


def _load(bam: _BamLog, loads: Loads | None, path: Path) -> tuple[PendulumLoad, tuple[str, ...]]:
    if loads and (load := loads.find(bam.mass, bam.length)):
        return load, ()
    if bam.arm_mass is not None:
        return weight_on_arm(bam.mass, bam.length, bam.arm_mass), ()
    if loads:
        raise InputError(
            f"{loads.path} has no row for the {bam.mass:g} kg at {bam.length:g} m of {path}.\nAdd that row."
        )
    note = "The logs give no arm_mass and there is no loads.csv, so the pendulum's arm is taken to weigh nothing."
    return weight_on_arm(bam.mass, bam.length, 0.0), (note,)
