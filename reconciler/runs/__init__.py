"""Passes and runs: observe through the adapters, plan, apply."""
