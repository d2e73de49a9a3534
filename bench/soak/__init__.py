"""Seeded changes and faults against three clusters, judged by what the nodes and proxies recorded."""
