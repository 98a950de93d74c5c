from interpreting import interpreted  # noqa: F401
