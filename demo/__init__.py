"""`make demo`: rotations through the real Function App, judged by what the sandbox's nodes recorded."""
