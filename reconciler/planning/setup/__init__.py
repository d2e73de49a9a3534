"""Decisions of the set-up commands: what a cluster grants, a first configuration, and what a check means."""
