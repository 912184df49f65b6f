# The command, the examples and the benchmark.
