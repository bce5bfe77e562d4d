"""ACT (Zhao et al., 2023) as LeRobot runs it, from a robot's readings to actions in the dataset's units."""

import math
from pathlib import Path

import numpy as np
import onnx

from robot_bridge.checkpoints.checkpoint import ACTION, STATE, WEIGHTS, ActConfig
from robot_bridge.checkpoints.graph import Graph
from robot_bridge.checkpoints.processors import Processor
from robot_bridge.checkpoints.resnet import feature_map, feature_map_size
from robot_bridge.checkpoints.tensors import read_tensors
from robot_bridge.checkpoints.transformer import Transformer, linear
from robot_bridge.types import Array

ACTIONS, ENSEMBLE, NEXT_ENSEMBLE = "actions", "ensemble", "next_ensemble"
TRAINING_ONLY = "model.vae_encoder"
LONGEST_WAVE, SIDE_EPSILON = 10_000, 1e-6  # Of the sines that tell a feature's place in its picture.


def act_model(folder: Path, config: ActConfig, before: Processor, after: Processor) -> onnx.ModelProto:
    """The checkpoint's network with its normalisation. Its inputs have the names of LeRobot's features."""
    graph = Graph(read_tensors(folder / WEIGHTS), folder / WEIGHTS)
    inputs = {}
    for key, feature in config.input_features.items():
        inputs[key] = graph.input(key, (1, *feature.shape))
        if scaling := before.scalings.get(key):
            inputs[key] = graph.add("Div", graph.add("Sub", key, scaling.centre), scaling.spread)

    transformer = Transformer(graph, config)
    tokens, positions = _tokens(graph, config, inputs)
    encoded = transformer.encode("model.encoder", tokens, positions)
    decoded = transformer.decode("model.decoder", graph.weight("model.decoder_pos_embed.weight"), encoded, positions)
    actions = linear(graph, "model.action_head", decoded)
    if scaling := after.scalings.get(ACTION):
        actions = graph.add("Add", graph.add("Mul", actions, scaling.spread), scaling.centre)
    if unknown := sorted(name for name in graph.unused if not name.startswith(TRAINING_ONLY)):
        raise graph.mismatch(f"it also has {unknown[0][:80]}")

    steps = config.chunk_size
    if config.temporal_ensemble_coeff is not None:
        actions, steps = _ensembled(graph, actions, config, config.temporal_ensemble_coeff), 1
    graph.output(ACTIONS, graph.reshape(actions, 1, steps, config.actions), (1, steps, config.actions))
    return graph.model()


def _tokens(graph: Graph, config: ActConfig, inputs: dict[str, str]) -> tuple[str, str]:
    """The encoder's tokens and their positions: the latent, each vector, then each cell of each picture."""
    graph.values("model.encoder_latent_input_proj.weight")  # Outside training the latent is 0, which leaves the bias.
    tokens = [graph.reshape(graph.weight("model.encoder_latent_input_proj.bias"), 1, -1)]
    if STATE in inputs:
        tokens.append(linear(graph, "model.encoder_robot_state_input_proj", inputs[STATE]))
    tokens += [linear(graph, "model.encoder_env_state_input_proj", inputs[key]) for key in config.inputs("ENV")]
    positions: list[str | Array] = [graph.weight("model.encoder_1d_feature_pos_embed.weight")]

    dilated = config.replace_final_stride_with_dilation
    for key, (_, *sides) in config.inputs("VISUAL").items():
        projection = (graph.weight(f"model.encoder_img_feat_input_proj.{part}") for part in ("weight", "bias"))
        cells = graph.add("Conv", feature_map(graph, "model.backbone", inputs[key], dilated), *projection)
        tokens.append(graph.add("Transpose", graph.reshape(cells, config.dim_model, -1)))
        rows, columns = (_waves(feature_map_size(side, dilated), config.dim_model // 2) for side in sides)
        positions.append(np.hstack([np.repeat(rows, len(columns), axis=0), np.tile(columns, (len(rows), 1))]))
    return graph.add("Concat", *tokens, axis=0), graph.add("Concat", *positions, axis=0)


def _waves(cells: int, width: int) -> Array:
    """Sines and cosines in turn, of each cell's place along one side: (cells, width)."""
    place = np.arange(1, cells + 1) / (cells + SIDE_EPSILON) * math.tau
    index = np.arange(width)
    angles = place[:, None] / LONGEST_WAVE ** (2 * (index // 2) / width)
    return np.where(index % 2, np.cos(angles), np.sin(angles))


def _ensembled(graph: Graph, chunk: str, config: ActConfig, coefficient: float) -> str:
    """The mean of all that has been predicted for this tick, where the nth oldest counts exp(-coefficient * n).

    A recurrent state keeps, for each coming tick, the mean so far, its weight, and how many predictions it holds.
    """
    steps, width = config.chunk_size, config.actions
    shape = (1, steps * (width + 2))
    state = graph.reshape(graph.input(ENSEMBLE, shape), steps, width + 2)
    mean, total, count = (graph.add("Gather", state, np.array(at), axis=1) for at in (range(width), [-2], [-1]))
    weight = graph.add("Exp", graph.add("Mul", count, -coefficient))
    total = graph.add("Add", total, weight)
    mean = graph.add("Add", mean, graph.add("Mul", graph.add("Sub", chunk, mean), graph.add("Div", weight, total)))
    state = graph.add("Concat", mean, total, graph.add("Add", count, 1.0), axis=1)
    a_tick_later = graph.add("Pad", state, np.array([-1, 0, 1, 0]))
    graph.output(NEXT_ENSEMBLE, graph.reshape(a_tick_later, *shape), shape)
    return graph.add("Gather", mean, np.array([0]), axis=0)
