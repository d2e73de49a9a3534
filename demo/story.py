"""The scenes. Each line is checked against the records before it is told."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from demo.apps import API_KEY, APPS, CERTIFICATE, PASSWORD, App, VaultObject
from demo.stage import CLUSTERS, Stage
from demo.witness import Sightings, expect, look
from sandbox.wire import Json

STAGING, PRODUCTION = CLUSTERS


@dataclass(frozen=True)
class Scene:
    title: str
    target: VaultObject
    outcome: str
    bad: bool = False
    by_probe: bool = False
    shows_bystanders: bool = False


SCENES = (
    Scene("A new db-password, read from the vault under a grant", PASSWORD, "partial", shows_bystanders=True),
    Scene("A new certificate, shop-tls", CERTIFICATE, "done"),
    Scene("A new api-key with no grant, fetched by a probe pod", API_KEY, "done", by_probe=True),
    Scene("A bad api-key, which crashes the app", API_KEY, "halted", bad=True),
    Scene("A good api-key lifts the halt", API_KEY, "done", by_probe=True),
)


@dataclass(frozen=True)
class Rotation:
    version: str
    began: float
    report: Json
    before: Sightings
    after: Sightings

    def new_pods(self, cluster: str, app: App) -> list[float]:
        """Their start times."""
        return [at for pod, at in self.after[cluster, app].pods.items() if pod not in self.before[cluster, app].pods]

    def reason(self, cluster: str, app: App) -> str | None:
        target = cluster, app.namespace, "Deployment", app.name
        results = self.report["results"]
        return next(
            (r["reason"] for r in results if (r["cluster"], r["namespace"], r["kind"], r["name"]) == target), None
        )


def play(stage: Stage, number: int, scene: Scene) -> Iterator[str]:
    rotation = _rotate(stage, scene)
    outcome, seconds = rotation.report["outcome"], rotation.report["finished"] - rotation.began
    told = "".join(f"\n{r['cluster']} {r['name']}: {r['reason']}. {r['message']}" for r in rotation.report["results"])
    expect(outcome == scene.outcome, f"the run ends as {scene.outcome}. It ended as {outcome}:{told}")
    yield f"{number}. {scene.title}: {outcome} in {seconds:.1f} s"
    for app in APPS:
        if app.uses != scene.target:
            row = _left_alone(rotation, app, None, f"it does not use {scene.target.name}")
            yield from [row] if scene.shows_bystanders else []
        elif app.opted_out:
            yield _left_alone(rotation, app, "opted-out", "it opted out, so the run counts as partial")
        else:
            yield from _halted(rotation, app) if scene.bad else _restarted(rotation, app)
    if scene.by_probe:
        _check_probe(stage, rotation, scene.target)


def _rotate(stage: Stage, scene: Scene) -> Rotation:
    before, began = look(stage), time.time()
    version = stage.vaults.add_version(scene.target)
    value, apps = stage.vaults.marks[scene.target][version], {app.name for app in APPS}
    for node in stage.nodes.values() if scene.bad else ():
        # A probe mounts the value too, but never uses it.
        node.crash_when(lambda run: run.workload in apps and run.holds(value))
    report = stage.announce(scene.target)
    return Rotation(version, began, report, before, look(stage))


def _restarted(rotation: Rotation, app: App) -> Iterator[str]:
    for cluster in CLUSTERS:
        before, after, new = (
            rotation.before[cluster, app],
            rotation.after[cluster, app],
            rotation.new_pods(cluster, app),
        )
        expect(after.serving == {rotation.version}, f"{app.name} in {cluster} holds only the new version")
        expect(len(new) == after.ready == before.ready, f"each pod of {app.name} in {cluster} was replaced once")
        expect(rotation.reason(cluster, app) == "restarted", f"the run reports {app.name} in {cluster} as restarted")
        note = f"restarted: {len(new)} new pods after {max(new) - rotation.began:.1f} s"
        yield _row(cluster, app, before.serving, after.serving, note)
    expect(max(rotation.new_pods(STAGING, app)) < min(rotation.new_pods(PRODUCTION, app)), "staging went first")


def _halted(rotation: Rotation, app: App) -> Iterator[str]:
    for cluster, reason in ((STAGING, "crash-loop"), (PRODUCTION, "halted")):
        before, after = rotation.before[cluster, app], rotation.after[cluster, app]
        expect((after.serving, after.ready) == (before.serving, before.ready), f"the old pods in {cluster} still serve")
        expect(rotation.reason(cluster, app) == reason, f"the run reports {app.name} in {cluster} as {reason}")
    staging, production = rotation.after[STAGING, app], rotation.after[PRODUCTION, app]
    expect(rotation.version in staging.crashed, "a pod in staging crashed with the bad version")
    expect(rotation.version not in production.ever, "no pod in production ever held the bad version")
    expect(not rotation.new_pods(PRODUCTION, app), "no pod in production was replaced")
    note = f"a new pod crashes with {_ids([rotation.version])}; the {staging.ready} old ones still serve"
    yield _row(STAGING, app, staging.serving, staging.serving, note)
    yield _row(PRODUCTION, app, production.serving, production.serving, "left alone: halted, because staging failed")


def _left_alone(rotation: Rotation, app: App, reason: str | None, why: str) -> str:
    held = rotation.before[STAGING, app].serving
    for cluster in CLUSTERS:
        untouched = not rotation.new_pods(cluster, app) and rotation.after[cluster, app].serving == held
        expect(held and untouched, f"{app.name} in {cluster} was left alone")
        expect(rotation.reason(cluster, app) == reason, f"the run reports {app.name} as {reason or 'not involved'}")
    return _row("both", app, held, held, f"left alone: {why}")


def _check_probe(stage: Stage, rotation: Rotation, target: VaultObject) -> None:
    tenant = stage.vaults.tenant
    asked = tenant.vaults[target.vault].requests_by(tenant.identity.object_id)
    values = [each for each in asked if each.status == 200 and each.path.startswith(f"/secrets/{target.name}")]
    expect(all(each.path.endswith("/versions") for each in values), "the reconciler's identity read no value")
    for cluster, node in stage.nodes.items():
        fetched = [each for each in node.secret_writes if each.time > rotation.began]
        expect(any(each.pod.startswith("kv-reconciler-probe-") for each in fetched), f"a probe ran in {cluster}")


def _ids(versions: Iterable[str]) -> str:
    return "+".join(sorted(each[:6] for each in versions))


def _row(cluster: str, app: App, before: frozenset[str], after: frozenset[str], note: str) -> str:
    held = _ids(before) if before == after else f"{_ids(before)} -> {_ids(after)}"
    return f"   {cluster:<12}{app.name:<10}{held:<18}{note}"
