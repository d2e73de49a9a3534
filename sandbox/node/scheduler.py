"""Chooses a node by selector and required affinity. Resources, taints and spreading are ignored."""

import zlib

from sandbox.wire import Json


def choose_node(pod: Json, nodes: list[Json]) -> str | None:
    fitting = sorted(node["metadata"]["name"] for node in nodes if _fits(pod["spec"], node["metadata"]))
    return fitting[zlib.crc32(pod["metadata"]["name"].encode()) % len(fitting)] if fitting else None


def _fits(spec: Json, node: Json) -> bool:
    labels = node.get("labels", {})
    if not spec.get("nodeSelector", {}).items() <= labels.items():
        return False
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    return not required or any(
        all(_matches(rule, labels) for rule in term.get("matchExpressions", []))
        and all(_matches(rule, {"metadata.name": node["name"]}) for rule in term.get("matchFields", []))
        for term in required["nodeSelectorTerms"]
    )


def _matches(rule: Json, facts: dict[str, str]) -> bool:
    if rule["operator"] in ("Exists", "DoesNotExist"):
        return (rule["key"] in facts) is (rule["operator"] == "Exists")
    return (facts.get(rule["key"]) in rule["values"]) is (rule["operator"] == "In")
