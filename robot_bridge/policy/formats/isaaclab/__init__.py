"""The `params/env.yaml` and `params/agent.yaml` that every Isaac Lab run writes."""
