"""How many of a mutation tool's changes to the planner `make check` notices."""
