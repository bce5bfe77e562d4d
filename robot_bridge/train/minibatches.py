"""A round's samples, dealt into minibatches."""

from collections.abc import Iterator
from functools import partial

import torch
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict


class Minibatches(RolloutStorage):
    """rsl_rl gathers the same minibatches anew in each epoch, a number at a time, which is a seventh of an update."""

    def mini_batch_generator(self, count: int, epochs: int) -> Iterator[RolloutStorage.Batch]:
        order = torch.randperm(self.num_envs * self.num_transitions_per_env)
        return iter([self._batch(rows) for rows in order.tensor_split(count)] * epochs)

    def _batch(self, rows: torch.Tensor) -> RolloutStorage.Batch:
        chosen = partial(_rows_of, rows=rows)
        return RolloutStorage.Batch(
            observations=TensorDict({name: chosen(values) for name, values in self.observations.items()}, [len(rows)]),
            actions=chosen(self.actions),
            advantages=chosen(self.advantages),
            returns=chosen(self.returns),
            old_actions_log_prob=chosen(self.actions_log_prob),
        )


def _rows_of(by_tick: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return by_tick.flatten(0, 1).index_select(0, rows)
