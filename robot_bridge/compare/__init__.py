"""Whether a real run is one that simulation predicted, and if not, why not."""
