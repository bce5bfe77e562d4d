"""Tasks, each written once for testing and training, and the environment that runs them."""
