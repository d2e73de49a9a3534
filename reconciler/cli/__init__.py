"""The `kv-reconciler` command."""
