"""The worlds that a search starts from, the steps that it takes, and the check that follows each history."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sandbox import manifests
from sandbox.pace import quickened
from simulator import clock, controllers, copies, ownership, people, specs, truth
from simulator.ownership import PERSON
from simulator.product import Crash, Instance, override_of
from simulator.promises import IN_PROGRESS, BrokenPromise, Referee, about
from simulator.simulation import app_class, evicted, operated, reader, rereading, web
from simulator.specs import Json
from simulator.state import TENANT, VAULT, Cluster, Pod, World
from simulator.verifying import check_every_question

Step = Callable[[World, Referee], None]

_PAUSES = (8, 15, 30, 130, 320, 320, 320, 320, 320, 320, 320, 320)
_MOST_WRITES = 9
_DEAD_NODE_STAYS = 300
_SIGN_IN_FAILS_FOR = 20


def _class(form: str = "plain") -> Json:
    if form == "wider":
        return app_class(["db", "api"], {"s": {"pw": "db", "api": "api"}})
    return app_class([{"objectName": "api", "objectAlias": "db"}] if form == "repointed" else ["db"])


@dataclass(frozen=True, kw_only=True)
class Start:
    """A world at rest. People act on its last cluster, and on its first where a step says so."""

    workloads: tuple[Json, ...]
    tenant: tuple[Json, ...] = ()
    """The workloads of a second namespace in the first cluster."""
    cluster: dict[str, Any] = field(default_factory=dict)
    world: dict[str, Any] = field(default_factory=dict)
    waves: int = 1
    installed: bool = True
    proven: bool = True
    then: tuple[str, ...] = ()
    settles_in: float = 60

    def build(self) -> World:
        world = World(**self.world)
        people.set_secret(world, "db", "db-value-0", age=7200)
        people.set_secret(world, "api", "api-value-0", age=7200)
        for wave in range(self.waves):
            world.clusters.append(cluster := Cluster(name=f"wave-{wave + 1}", wave=wave + 1, **self.cluster))
            for manifest in (_class(), *self.workloads):
                people.apply(world, cluster, manifest)
        if self.tenant:
            tenant = people.add_tenant(world, world.clusters[0])
            for manifest in (_class(), *self.tenant):
                people.apply(world, tenant, manifest)
        clock.advance(world, self.settles_in)
        referee = Referee(world)
        if self.installed:
            STEPS["pass"](world, referee)
        # Pods that are younger than the seals can be proven, which is where a false `current` could come from.
        for cluster in world.clusters if self.installed and self.proven else ():
            clock.advance(world, 5)
            for pod in list(cluster.pods):
                people.replace_pod(world, cluster, pod)
            clock.advance(world, self.settles_in)
        for cluster in world.clusters:
            people.export(world, cluster)
        for name in self.then:
            STEPS[name](world, referee)
        return world


_SLOW_VOLUME = {"env": {}, "secret_volumes": "s/pw", "sub_path": "pw", "pod_annotations": {specs.PULL_SECONDS: "20"}}
_OPTIONAL = {"env": {}, "container": {"envFrom": [{"secretRef": {"name": "s", "optional": True}}]}}
_RECREATE = {"spec": {"strategy": {"type": "Recreate"}}}
_ROTATING = ("half a minute", "new value", "half a minute", "pass")
_OTHER = manifests.secret("other", {"key": "not from the vault"})
_PARALLEL = {"kind": manifests.stateful_set, "spec": {"podManagementPolicy": "Parallel"}}
_SLOW = {
    "container": {
        "readinessProbe": {"tcpSocket": {"port": 80}},
        "startupProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 10, "failureThreshold": 15},
    },
    "pod_annotations": {specs.START_SECONDS: "100"},
}
_SHARDS = ("web", "reader", "third")
_SHARED_BUDGET = {
    "selector": {"matchExpressions": [{"key": "app", "operator": "In", "values": _SHARDS}]},
    "maxUnavailable": 1,
}


def _configured(**rollouts: Any) -> dict[str, str]:
    return {"config": json.dumps(quickened({"rollouts": rollouts}))}


STARTS = {
    "first install": Start(workloads=(web(1), reader(**_OPTIONAL)), installed=False),
    "first install, driver 1.6": Start(workloads=(web(1), reader()), cluster={"driver": "1.6"}, installed=False),
    "presumed pods": Start(workloads=(web(1), reader()), proven=False),
    "slow admission": Start(workloads=(web(1), reader()), cluster={"admission_takes": 5, "start_delay": 0.05}),
    "driver 1.6, racing": Start(workloads=(web(2), reader()), cluster={"driver": "1.6", "sync_delay": 2}),
    "polling, skewed clocks": Start(
        workloads=(web(1), reader()),
        cluster={"polling": True, "skew": -1},
        world={"vault_skew": 1, "caller_skew": 300},
    ),
    "slow pulls, one rollout at a time": Start(
        workloads=(web(1), reader(**_SLOW_VOLUME)),
        cluster={"skew": 1},
        world={"config": json.dumps(quickened({"rollouts": {"per_cluster": 1}}))},
    ),
    "probes, a StatefulSet": Start(workloads=(web(2, kind=manifests.stateful_set),), world={"granted": False}),
    "files that are reread": Start(
        workloads=(rereading(), rereading(1, "reader", mounts=(), secret_volumes="s/pw")), cluster={"polling": True}
    ),
    "an operator's pods, evicted": Start(workloads=(evicted(kind=operated),)),
    "a replacement at risk": Start(
        workloads=(_OTHER, web(1, env={"PW": "s/pw", "KEY": "other/key"}, **_RECREATE)),
        cluster={"hazards": True},
    ),
    "in mid-rotation, polling": Start(workloads=(web(2), reader()), cluster={"polling": True}, then=_ROTATING),
    "in mid-rotation, several steps a second": Start(
        workloads=(web(1), reader(**_OPTIONAL)),
        cluster={"start_delay": 0.05},
        world={"step_takes": 0.2},
        then=_ROTATING,
    ),
    "in mid-rotation, several steps a second, driver 1.6": Start(
        workloads=(web(1), reader()),
        cluster={"driver": "1.6", "start_delay": 0.05},
        world={"step_takes": 0.2},
        then=_ROTATING,
    ),
    "a plain copy": Start(workloads=(web(1), *copies.ESTATE), then=_ROTATING),
    "a plain copy, probes": Start(workloads=(web(1), *copies.ESTATE), world={"granted": False}, then=_ROTATING),
    "two waves and a canary": Start(
        workloads=(web(1), reader()),
        waves=2,
        world={"config": json.dumps(quickened({"waves": {"soak": 20}, "rollouts": {"canary": 1, "canary_soak": 10}}))},
    ),
    "two waves, Recreate": Start(workloads=(web(1, **_RECREATE),), waves=2),
    "two waves, halted": Start(
        workloads=(web(1),), cluster={"driver": "1.6"}, waves=2, then=("bad value", "pass", "half a minute", "pass")
    ),
    "one budget across workloads": Start(
        workloads=tuple(web(1, name, kind=manifests.stateful_set) for name in _SHARDS),
        cluster={"hazards": True, "budgets": {"shards": json.dumps(_SHARED_BUDGET)}},
        world=_configured(allow_downtime=False),
    ),
    "a Parallel set": Start(
        workloads=(web(3, **_PARALLEL),), cluster={"hazards": True}, world=_configured(allow_downtime=False)
    ),
    "an operator that loses members": Start(
        workloads=(evicted(3, kind=operated),), cluster={"hazards": True}, world=_configured(allow_downtime=False)
    ),
    "pods that are never ready": Start(
        workloads=(
            web(2, pod_annotations={specs.STANDBY: "web-1"}, **_PARALLEL),
            reader(pod_annotations={specs.STANDBY: "*"}),
        ),
        waves=2,
    ),
    "slow starts and long drains": Start(
        workloads=(web(1, **_SLOW), reader(pod_spec={"terminationGracePeriodSeconds": 400})),
        world=_configured(deadline=60),
        settles_in=420,
    ),
    "a second tenant, probes, the default gates": Start(
        workloads=(web(1),), tenant=(web(1),), waves=2, world={"config": "{}", "granted": False}
    ),
}


def _set(value: Callable[[World], str | None]) -> Step:
    def step(world: World, referee: Referee) -> None:
        if chosen := value(world):
            people.set_secret(world, "db", chosen)
            clock.advance(world, world.step_takes)

    return step


def _earlier(world: World) -> str | None:
    values = [each.value for each in world.vault["db"]]
    return next((each for each in reversed(values) if each != values[-1]), None)


def _in_cluster(action: Callable[[World, Cluster], object], index: int = -1) -> Step:
    """An action that changes nothing takes no time, so the search sees that it has been here."""

    def step(world: World, referee: Referee) -> None:
        cluster = world.clusters[index]
        before = _versions(cluster)
        action(world, cluster)
        if _versions(cluster) != before:
            clock.advance(world, world.step_takes)

    return step


def _versions(cluster: Cluster) -> object:
    stored = [(each.uid, each.version) for each in (*cluster.classes.values(), *cluster.secrets.values())]
    mounts = [each.generation for pod in cluster.pods for each in pod.mounts.values()]
    hazards = [*cluster.denied, cluster.bans_image, cluster.sign_in_fails_until]
    workloads = [each.version for each in cluster.workloads.values()]
    return stored, mounts, workloads, [(pod.deleted, pod.ready) for pod in cluster.pods], hazards


def _edit_class(form: str) -> Callable[[World, Cluster], None]:
    """To that form, or back from it."""

    def action(world: World, cluster: Cluster) -> None:
        has_it = specs.parsed(cluster.classes["app"].fields["spec"]) == _class(form)["spec"]
        people.apply(world, cluster, _class("plain" if has_it else form))

    return action


def _edit_by_hand(world: World, cluster: Cluster) -> None:
    """Or undoes the edit."""
    if secret := cluster.secrets.get("s"):
        undo = secret.fields.get("data/pw") == "typed-by-hand"
        value = truth.secret_data(world, cluster, "s")["pw"] if undo else "typed-by-hand"
        people.edit_secret(world, cluster, "s", "pw", value)


def _forge_hint(world: World, cluster: Cluster) -> None:
    """A tenant writes a ledger of an earlier release, in which its workload has failed on the latest version."""
    failure = {"object": f"{VAULT}/db", "version": world.vault["db"][-1].id, "workload": "Deployment/web", "at": 1}
    people.set_ledger(
        world, cluster, "app", json.dumps({"v": 1, "uid": cluster.classes["app"].uid, "failures": [failure]})
    )


def _everywhere(action: Callable[[World, Cluster], None]) -> Step:
    def step(world: World, referee: Referee) -> None:
        for cluster in world.clusters:
            action(world, cluster)

    return step


def _forgetting(action: Callable[[World, Cluster], None]) -> Step:
    """The journals are the one store of halts. With all of them gone, only pods that still fail show a bad value."""

    def step(world: World, referee: Referee) -> None:
        _everywhere(action)(world, referee)
        world.halted = {}

    return step


def _live(cluster: Cluster, workload: str) -> list[Pod]:
    return [pod for pod in cluster.pods if pod.workload == workload and pod.deleted is None]


def _new_pod(workload: str) -> Callable[[World, Cluster], None]:
    def action(world: World, cluster: Cluster) -> None:
        for pod in _live(cluster, workload)[:1]:
            people.replace_pod(world, cluster, pod)

    return action


def _sync(world: World, cluster: Cluster) -> None:
    for pod in _live(cluster, "web")[:1]:
        people.sync_driver(world, cluster, pod)


def _edit_and_overwrite(world: World, cluster: Cluster) -> None:
    """A reader gets a hand edit, and the driver then puts the right bytes back before any pass has looked."""
    if "s" in cluster.secrets and (cluster.driver == "1.6" or cluster.polling):
        people.edit_secret(world, cluster, "s", "pw", "typed-by-hand")
        _new_pod("reader")(world, cluster)
        clock.advance(world, cluster.start_delay + 0.5)
        _sync(world, cluster)


def _lose_access(world: World, cluster: Cluster) -> None:
    cluster.denied = ["default"]


def _hazard(action: Callable[[World, Cluster], None]) -> Step:
    return _in_cluster(lambda world, cluster: action(world, cluster) if cluster.hazards else None)


def _delete_other(world: World, cluster: Cluster) -> None:
    """Or puts it back."""
    if not cluster.secrets.pop("other", None):
        people.apply(world, cluster, _OTHER)


def _ban_image(world: World, cluster: Cluster) -> None:
    """Or allows it again."""
    cluster.bans_image = not cluster.bans_image


def _lose_node(world: World, cluster: Cluster) -> None:
    for pod in _live(cluster, "web")[:1]:
        people.lose_node(world, cluster, pod, _DEAD_NODE_STAYS)


def _fail_sign_in(world: World, referee: Referee) -> None:
    """It matters most to probes."""
    first = world.clusters[0]
    for cluster in world.tenants(first.name) if first.hazards or not world.granted else ():
        cluster.sign_in_fails_until = world.now + _SIGN_IN_FAILS_FOR


def _pause_operator(world: World, cluster: Cluster) -> None:
    """Or lets it go on. Meanwhile it replaces no member."""
    for workload in (each for each in cluster.workloads.values() if each.kind == controllers.OPERATED):
        people.patch(world, workload, {"paused": not specs.parsed(workload.spec).get("paused")})


def _tenants_release(template: Json, mended: Json) -> Step:
    """A broken release, or the one that mends it."""

    def step(world: World, referee: Referee) -> None:
        for workload in (each.workloads["web"] for each in world.clusters if each.namespace == TENANT):
            people.patch(world, workload, {"template": template if truth.is_sound(workload) else mended})
            clock.advance(world, world.step_takes)

    return step


def _override(world: World, referee: Referee) -> None:
    latest = world.vault["db"][-1]
    if latest.value in world.halted and latest.value not in world.overridden:
        _pass(release=override_of(latest.id))(world, referee)


def _pass(crash_before: int | None = None, **options: Any) -> Step:
    def step(world: World, referee: Referee) -> None:
        instance = Instance(world, referee, crash_before)
        with suppress(Crash):
            for cluster in world.fleet:
                instance.look(cluster, instance.new_request(**options))
        if instance.writes:
            clock.advance(world, world.step_takes)

    return step


STEPS: dict[str, Step] = {
    "new value": _set(lambda world: f"db-value-{len(world.vault['db'])}"),
    "same value": _set(lambda world: world.vault["db"][-1].value),
    "earlier value": _set(_earlier),
    "bad value": _set(lambda world: f"bad-value-{len(world.vault['db'])}"),
    "class gains an object": _in_cluster(_edit_class("wider")),
    "class points elsewhere": _in_cluster(_edit_class("repointed")),
    "hand edit": _in_cluster(_edit_by_hand),
    "hand edit that the driver overwrites": _in_cluster(_edit_and_overwrite),
    "Secret deleted": _in_cluster(lambda world, cluster: ownership.delete_secret(world, cluster, "s", PERSON)),
    "Secret restored": _in_cluster(lambda world, cluster: people.restore_secret(world, cluster, "s")),
    "Secret restored with its seals": _in_cluster(
        lambda world, cluster: people.restore_from_backup(world, cluster, "s")
    ),
    "backup": _everywhere(people.export),
    "journal lost": _forgetting(people.lose_journal),
    "journal rewound": _forgetting(people.rewind_journal),
    "journal lost in wave 1": lambda world, referee: (
        people.lose_journal(world, world.fleet[0]) if world.fleet[1:] else None
    ),
    "annotations lost": _everywhere(partial(people.rewind_hints, lost=True)),
    "annotations rewound": _everywhere(people.rewind_hints),
    "forged ledger": _everywhere(_forge_hint),
    "new pod": _in_cluster(_new_pod("web")),
    "new reader": _in_cluster(_new_pod("reader")),
    "new pod in wave 1": _in_cluster(_new_pod("web"), 0),
    "driver sync": _in_cluster(_sync),
    "access lost": _in_cluster(_lose_access),
    "other Secret deleted": _hazard(_delete_other),
    "image banned": _hazard(_ban_image),
    "node lost": _hazard(_lose_node),
    **copies.STEPS,
    "operator paused": _hazard(_pause_operator),
    "sign-in fails": _fail_sign_in,
    "tenant's release crashes": _tenants_release(
        {"metadata": {"annotations": {specs.BROKEN: "true"}}}, {"metadata": {"annotations": {specs.BROKEN: None}}}
    ),
    "override": _override,
    "half a minute": lambda world, referee: clock.advance(world, 30),
    "eleven minutes": lambda world, referee: clock.advance(world, 660),
    "pass": _pass(),
    **{f"crash before write {number + 1}": _pass(number) for number in range(1, _MOST_WRITES)},
}


def come_to_rest(world: World, referee: Referee, *, verifying: bool = True, turn: int | None = None) -> None:
    """Changes have stopped. Passes must end with every workload fresh or reported, and `--force` must end all doubt."""
    if verifying:
        check_every_question(world, referee, turn)
    if _passes_until_rest(world, referee, force=False) and _passes_until_rest(world, referee, force=True):
        raise BrokenPromise("Fresh", "a workload is still unknown after --force")
    if verifying:
        check_every_question(world, referee, turn)


def _passes_until_rest(world: World, referee: Referee, *, force: bool) -> bool:
    instance = Instance(world, referee)
    forced = instance.new_request(force=True)
    for pause in _PAUSES:
        began = world.now
        found = {each.name: instance.look(each, forced if force else instance.new_request()) for each in world.fleet}
        looks = [(each, about(each, found[each.name].results)) for each in world.clusters]
        busy = any(result.state in IN_PROGRESS for _, results in looks for result in results)
        if not busy and not any(_unsettled(each, began) for each in world.clusters if pause < 130):
            return sum(referee.at_rest(cluster, results) for cluster, results in looks) > 0
        clock.advance(world, pause)
    waiting = [f"{each.name}: {each.reason}" for _, results in looks for each in results if each.state in IN_PROGRESS]
    raise BrokenPromise("No loss", f"the passes never came to rest: {waiting}")


def _unsettled(cluster: Cluster, began: float) -> bool:
    """A pod is about to read something, or came after the pass `began`, so the report may be about to change."""
    return any(pod.deleted or pod.created > began or not (pod.started or cluster.denied) for pod in cluster.pods)
