"""Training a policy on a task with PPO. Only `team` and what it uses import PyTorch."""
