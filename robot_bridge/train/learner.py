"""rsl_rl's PPO on an `Environment`."""

import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from pytorch_optimizer import SOAP
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from tensordict import TensorDict

from robot_bridge.errors import InputError
from robot_bridge.policy.writing import policy_bytes
from robot_bridge.tasks.environment import Environment
from robot_bridge.tasks.mirror import Swap
from robot_bridge.train.earlier_states import upgrade
from robot_bridge.train.minibatches import Minibatches
from robot_bridge.train.supervision import Estimation, Supervision
from robot_bridge.train.symmetry import Symmetric
from robot_bridge.types import Array

HIDDEN = (128, 128)
ROLLOUT_TICKS, EPOCHS, MINIBATCHES = 24, 2, 8
LAMBDA = 0.92
BEGINNERS_FORESIGHT = 0.4  # s. One that looks further fears a fall too much to try a step.
FIRST_OUTPUT_SCALE = 0.1  # So that training starts near the default pose, and with level values.
USUAL_VALUE = 8.0  # What a steady reward of 1 is worth. Much less would drown in the noise of the critic's updates.
MOST_THREADS = 8  # More only get in each other's way on networks this small.
NORMALISER_STRIDE = 8  # A normaliser learns from one tick in this many, as the next few say much the same.
SIGNS_OF_DAMAGE = (
    OSError,
    EOFError,
    LookupError,
    AttributeError,
    TypeError,
    ValueError,
    RuntimeError,
    pickle.PickleError,
)
# Each of these passes evenly through its values as the budget is spent.
LEARNING_RATE = 1.5e-3, 1.1e-3, 5e-4, 2e-4, 2e-5
ENTROPY = 0.007, 0.0
CAUTION = 0.4, 1.0  # Of the task's failure cost, so that a gait forms first and is then made safe.
MOST_EXPLORATION = 1.0, 0.25  # Of the task's. A policy that ends up with little noise behaves the same without any.


class Perceptron(MLPModel):
    """A network that reads the samples' entry `name`, which the learner has already put through its normaliser.

    rsl_rl would normalise each sample again in every epoch, which is a fifth of an update.

    Attributes:
        emphasis: Multiplies each input after the normaliser.
    """

    def __init__(
        self, seen: TensorDict, name: str, outputs: int, distribution: dict[str, object] | None = None
    ) -> None:
        super().__init__(seen, {name: [name]}, name, outputs, HIDDEN, "elu", True, distribution_cfg=distribution)
        self.name = name
        self.register_buffer("emphasis", torch.ones(seen[name].shape[1]))
        for values in self.mlp.output_layer.parameters():
            values.data *= FIRST_OUTPUT_SCALE

    def normalised(self, values: torch.Tensor) -> torch.Tensor:
        scaled: torch.Tensor = self.obs_normalizer(values) * self.emphasis
        return scaled

    def get_latent(self, seen: TensorDict, *memory: object) -> torch.Tensor:
        latent: torch.Tensor = seen[self.name]
        return latent

    def update_normalization(self, seen: TensorDict) -> None:
        """The learner does that, from the values as they came."""

    @torch.no_grad()
    def renormalise(self, values: torch.Tensor, *, keep_output: bool) -> None:
        """Let the normaliser learn from `values`. With `keep_output`, the answer to their mean stays the same.

        The inputs shift most just as a policy gets good. With a fading learning rate, it could not follow them.
        """
        usual = values.mean(dim=0)
        before = self.normalised(usual)
        self.obs_normalizer.update(values)
        if keep_output:
            first = self.mlp[0]
            first.bias += first.weight @ (before - self.normalised(usual)).flatten()


class Learner:
    """An actor and a critic with their normalisers, which improve a round at a time.

    Args:
        environment: Where they learn.
        seed: Chooses the first weights and the exploration.

    Attributes:
        samples_a_round: How many `improve` learns from.
    """

    def __init__(self, environment: Environment, seed: int) -> None:
        torch.manual_seed(seed)
        self.environment, task = environment, environment.task
        environment.reset(stagger=True)
        environment.now.difficulty = 0.0
        self._is_shown = task.demonstration(environment.now) is not None
        self._seen = seen = self._observe()
        actions = environment.controller.action.shape[1]
        gaussian = {"class_name": "GaussianDistribution", "init_std": task.exploration, "std_type": "log"}
        self._actor, critic = Perceptron(seen, "actor", actions, gaussian), Perceptron(seen, "critic", 1)
        self._networks = self._actor, critic
        emphasis = [task.emphasis(term) for term in environment.controller.observed_terms()]
        if not np.isfinite(emphasis).all():
            raise InputError(f"the emphasis of {task.name} is not finite.\nGive each term a number such as 1 or 4.")
        for network in self._networks:
            network.emphasis[: len(emphasis)] = torch.tensor(emphasis)
        critic.mlp.output_layer.bias.data.fill_(USUAL_VALUE)
        # No mixed precision: PPO takes its rounding for a change of policy and undoes that, so a finished gait drifts.
        self._ppo = PPO(
            self._actor,
            critic,
            Minibatches("rl", len(environment), ROLLOUT_TICKS, seen, [actions]),
            num_learning_epochs=EPOCHS,
            num_mini_batches=MINIBATCHES,
            lam=LAMBDA,
            schedule="fixed",
            use_clipped_value_loss=False,
        )
        estimation = Estimation(self._actor, task.estimated) if task.estimated else None
        self._ppo.symmetry = self._supervision = Supervision(estimation)
        trained = torch.nn.ModuleList([*self._networks, *filter(None, [estimation])])
        self._ppo.optimizer = _optimiser(trained)
        self._saved = {"networks": trained, "optimiser": self._ppo.optimizer}
        self._symmetric = []
        if mirror := task.mirror(environment.population.robot):
            self._symmetric = [
                Symmetric(self._actor, [mirror.observation], mirror.action),
                Symmetric(critic, [mirror.observation, mirror.privileged], Swap(np.zeros(1, int), np.ones(1))),
            ]
        self.samples_a_round = len(environment) * ROLLOUT_TICKS

    def improve(self, spent: float, difficulty: float = 1.0) -> float:
        """Collect one round of samples and learn from them, with the share `spent` of the budget gone.

        Returns:
            The mean reward of a sample.
        """
        ppo, environment, rewards = self._ppo, self.environment, []
        environment.now.difficulty = difficulty
        ppo.optimizer.param_groups[0]["lr"], ppo.entropy_coef, caution, most = (
            float(np.interp(spent, np.linspace(0, 1, len(values)), values))
            for values in (LEARNING_RATE, ENTROPY, CAUTION, MOST_EXPLORATION)
        )
        self._actor.distribution.log_std_param.data.clamp_(max=np.log(most * environment.task.exploration))
        ahead = np.interp(difficulty, (0, 1), (BEGINNERS_FORESIGHT, environment.task.foresight))
        ppo.gamma = float(np.exp(-environment.controller.period / ahead))
        self._supervision.imitation = (1 - difficulty) ** 2
        failure_cost = caution * difficulty * environment.task.failure_cost
        with torch.no_grad():
            normalised, examples = self._normalised(), []
            for tick in range(1, ROLLOUT_TICKS + 1):
                if tick % NORMALISER_STRIDE == 1:
                    examples.append(self._seen)
                reward, failed, timed_out = environment.step(ppo.act(normalised).numpy())
                timed_out &= tick == ROLLOUT_TICKS  # New robots cost far less when they all come together.
                ended = failed | timed_out
                environment.retry(failed)
                environment.reset(timed_out)
                self._seen = self._observe()
                normalised = self._normalised()
                scaled = _tensor(USUAL_VALUE * (reward * (1 - ppo.gamma) - failure_cost * failed))
                ppo.process_env_step(normalised, scaled, _tensor(ended), {"time_outs": _tensor(timed_out)})
                rewards.append(reward.mean())
            ppo.compute_returns(normalised)
        ppo.update()
        for own in self._networks:
            # The settings of the tasks that have a demonstration were chosen without `keep_output`.
            own.renormalise(torch.cat([seen[own.name] for seen in examples]), keep_output=not self._is_shown)
        for network in self._symmetric:
            network.even_out()
        return float(np.mean(rewards))

    def weights(self) -> Array:
        """All that the networks and their normalisers have learned, in one row."""
        return torch.nn.utils.parameters_to_vector(self._learned()).numpy()

    def set_weights(self, weights: Array) -> None:
        """Take on a row like that of `weights`."""
        learned = self._learned()
        for own, new in zip(learned, _tensor(weights).split([own.numel() for own in learned]), strict=True):
            own.copy_(new.view_as(own))

    def policy(self) -> bytes:
        """The actor as an ONNX file with its contract. The normaliser is folded into the first layer."""
        linear = [layer for layer in self._actor.mlp if isinstance(layer, torch.nn.Linear)]
        layers = [(layer.weight.detach().numpy().T, layer.bias.detach().numpy()) for layer in linear]
        normaliser, (weight, bias) = self._actor.obs_normalizer, layers[0]
        weight = weight * (self._actor.emphasis / (normaliser.std + normaliser.eps)).numpy()[:, None]
        layers[0] = weight, bias - normaliser.mean.numpy() @ weight
        return policy_bytes(self.environment.contract, layers, "elu")

    def state(self) -> bytes:
        """Both networks, their normalisers and the optimiser, for `restore`."""
        file = io.BytesIO()
        torch.save(self._state(), file)
        return file.getvalue()

    def restore(self, path: Path) -> None:
        """Go on from a file that holds a `state`. It is read as data, and runs no code."""
        try:
            state = torch.load(path, weights_only=True)
            upgrade(state, self._state(), self.environment.task)
            for name, part in self._saved.items():
                part.load_state_dict(state[name])
        except SIGNS_OF_DAMAGE:
            raise InputError(f"{path} is damaged, or is not this task's.\nTrain anew, without `resume`.") from None

    def _state(self) -> dict[str, object]:
        return {name: part.state_dict() for name, part in self._saved.items()}

    def _learned(self) -> list[torch.Tensor]:
        return [values for values in self._saved["networks"].state_dict().values() if values.is_floating_point()]

    def _observe(self) -> TensorDict:
        environment = self.environment
        observation, privileged = _tensor(environment.observe()), _tensor(environment.task.privileged(environment.now))
        seen = {"actor": observation, "critic": torch.cat([observation, privileged], dim=1)}
        if estimated := len(environment.task.estimated):
            seen["estimated"] = privileged[:, :estimated]
        if self._is_shown:
            has_weight = environment.now.difficulty < 1
            shown = environment.demonstration() if has_weight else np.zeros_like(environment.controller.action)
            seen["demonstration"] = _tensor(shown)
        return TensorDict(seen, [len(environment)])

    def _normalised(self) -> TensorDict:
        seen = self._seen.copy()
        for network in self._networks:
            seen[network.name] = network.normalised(seen[network.name])
        return seen


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Let PyTorch use this many threads for a while."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(count, MOST_THREADS))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _optimiser(networks: torch.nn.Module) -> SOAP:
    """A policy's inputs are much alike from tick to tick. SOAP learns from their small differences as Adam cannot."""
    steps = 3 * EPOCHS * MINIBATCHES
    return SOAP(networks.parameters(), betas=(0.9, 0.99), weight_decay=0.0, eps=1e-6, precondition_frequency=steps)


def _tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(np.asarray(values, np.float32))
