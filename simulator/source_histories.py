"""Further starts and steps for a search, with ExternalSecrets and followers beside the class."""

import json
from collections.abc import Callable
from typing import Any

from sandbox import manifests
from sandbox.eso.manifests import for_namespaces
from sandbox.pace import quickened
from simulator import clock, eso, ownership, people, specs, truth
from simulator.driver import MANAGED
from simulator.histories import Start, Step
from simulator.other_sources import EVERY_SOURCE, OFFER, STORE, copy_of, external, following
from simulator.ownership import PERSON
from simulator.simulation import reader, web
from simulator.specs import Json
from simulator.state import NAMESPACE, VAULT, Cluster, World

Action = Callable[[World, Cluster], object]

_EXTERNAL, _COPYING = reader("external", env={"PW": "e/pw"}), reader("copying", env={"PW": "c/pw"})
_FOLLOWER = following(f"{VAULT}/db", "db-value-0")
_OFFERED = {"metadata": {"name": "s", "labels": {MANAGED.partition("/")[2]: "true"}, "annotations": OFFER}}
_TEMPLATE = {
    "template": {"metadata": {"annotations": OFFER}, "data": {"pw": "{{ .pw }}", "both": "{{ .api }}:{{ .pw }}"}}
}


def _world(*, granted: bool, **config: Any) -> dict[str, Any]:
    return {"granted": granted, "config": json.dumps(quickened(EVERY_SOURCE | config))}


SOURCE_STARTS = {
    "every source, and a workload that uses them all": Start(
        workloads=(
            *(STORE, external(annotations=OFFER), copy_of("e"), _FOLLOWER, _EXTERNAL, _COPYING),
            web(1, env={"A": "s/pw", "B": "e/pw", "C": "c/pw", "D": "f/pw"}),
        ),
        world=_world(granted=True),
        then=("pass",),
    ),
    "every source, no grant, two waves and a canary": Start(
        workloads=(STORE, external(annotations=OFFER), copy_of("e"), web(1), _EXTERNAL, _COPYING),
        waves=2,
        world=_world(granted=False, waves={"soak": 20}, rollouts={"canary": 1, "canary_soak": 10}),
        then=("pass",),
    ),
    "a slow operator with a timer, and a first install": Start(
        workloads=(
            *(STORE, external(annotations=OFFER, refreshPolicy="Periodic", refreshInterval="5m"), copy_of("e")),
            *(web(1), _EXTERNAL, _COPYING),
        ),
        cluster={"sync_takes": 8, "skew": 1},
        world=_world(granted=False),
        installed=False,
    ),
    "a ClusterExternalSecret with a template, several steps a second": Start(
        workloads=(
            *(STORE, for_namespaces(external({"pw": "db", "api": "api"}, target=_TEMPLATE), [NAMESPACE])),
            *(copy_of("e"), web(1), _EXTERNAL, _COPYING),
        ),
        cluster={"sync_takes": 0.3, "start_delay": 0.05},
        world=_world(granted=False) | {"step_takes": 0.2},
        then=("half a minute", "pass", "half a minute", "pass"),
    ),
    "a copy of the class's Secret, and an ExternalSecret that is only observed": Start(
        workloads=(
            *(manifests.secret("s", {"pw": "db-value-0"}) | _OFFERED, copy_of("s"), STORE, external()),
            *(web(1), _EXTERNAL, _COPYING),
        ),
        world=_world(granted=True, sources=["classes", "followers"]),
        then=("pass",),
    ),
}


def _edit_by_hand(name: str, *, as_text: bool = False) -> Action:
    """Or undoes the edit."""

    def action(world: World, cluster: Cluster) -> None:
        if secret := cluster.secrets.get(name):
            undo = secret.fields.get("data/pw") == "typed-by-hand"
            right = truth.secret_data(world, cluster, name).get("pw", "")
            value = right if undo else "typed-by-hand"
            if as_text:
                people.apply_text(world, cluster, name, {"pw": value})
            else:
                people.edit_secret(world, cluster, name, "pw", value)

    return action


def _restore(name: str) -> Action:
    def action(world: World, cluster: Cluster) -> None:
        if f"{cluster.name}/secret/{name}" in world.exports:
            people.restore_secret(world, cluster, name)

    return action


def _edit_external(change: Callable[[Json, Json], object]) -> Action:
    """`change` gets the annotations and the spec, as Git has them."""

    def action(world: World, cluster: Cluster) -> None:
        parent = "ClusterExternalSecret/e" in cluster.resources
        manifest = specs.parsed.__wrapped__(cluster.resources[f"{'Cluster' * parent}ExternalSecret/e"])
        spec = manifest["spec"]
        metadata = spec["externalSecretMetadata"] if parent else manifest["metadata"]
        change(metadata["annotations"], spec["externalSecretSpec"] if parent else spec)
        eso.apply(world, cluster, manifest, replace=True)

    return action


def _repoint(annotations: Json, spec: Json) -> None:
    """Or back."""
    reference = spec["data"][0]["remoteRef"]
    reference["key"] = "api" if reference["key"] == "db" else "db"


def _release(annotations: Json, spec: Json) -> None:
    """It replaces the object, which also takes our annotation away."""
    annotations.pop("kv-reconciler/synced-from", None)
    annotations["release"] = str(int(annotations.get("release", 0)) + 1)


def _new_pod(workload: str) -> Action:
    def action(world: World, cluster: Cluster) -> None:
        for pod in [pod for pod in cluster.pods if pod.workload == workload and pod.deleted is None][:1]:
            people.replace_pod(world, cluster, pod)

    return action


def _toggle(name: str) -> Action:
    return lambda world, cluster: setattr(cluster, name, not getattr(cluster, name))


def _rotate_other(world: World, cluster: Cluster) -> None:
    people.set_secret(world, "api", f"api-value-{len(world.vault['api'])}")


_ACTIONS: dict[str, Action] = {
    "ExternalSecret points elsewhere": _edit_external(_repoint),
    "ExternalSecret released": _edit_external(_release),
    "its Secret edited": _edit_by_hand("e"),
    "its Secret deleted": lambda world, cluster: ownership.delete_secret(world, cluster, "e", PERSON),
    "its Secret restored": _restore("e"),
    "its Secret restored with its seals": lambda world, cluster: people.restore_from_backup(world, cluster, "e"),
    "mirror edited": _edit_by_hand("c"),
    "mirror restored": _restore("c"),
    "mirror restored with its seals": lambda world, cluster: people.restore_from_backup(world, cluster, "c"),
    "follower edited": _edit_by_hand("f"),
    "the class's Secret edited as text": _edit_by_hand("s", as_text=True),
    "its Secret edited as text": _edit_by_hand("e", as_text=True),
    "mirror edited as text": _edit_by_hand("c", as_text=True),
    "follower edited as text": _edit_by_hand("f", as_text=True),
    "operator stops or starts": _toggle("operator_runs"),
    "copier stops or starts": _toggle("copier_runs"),
    "new value of another object": _rotate_other,
    "new pod of the ExternalSecret": _new_pod("external"),
    "new pod of the mirror": _new_pod("copying"),
}


def _step(action: Action) -> Step:
    """In the last cluster."""

    def take(world: World, referee: object) -> None:
        action(world, world.clusters[-1])
        clock.advance(world, world.step_takes)

    return take


SOURCE_STEPS = {name: _step(action) for name, action in _ACTIONS.items()}
