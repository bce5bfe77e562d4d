"""Training a policy on a task with PPO. Only `learner` imports PyTorch."""
