"""Local clusters and Azure stand-ins for the tests, the demo and the benchmarks."""
