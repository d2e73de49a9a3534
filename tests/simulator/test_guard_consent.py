"""Downtime needs consent, and nothing that belongs to a workload's owner is lost. The referee counts pods too."""

import pytest

from reconciler.model.requests import Request, Scope, Trigger
from reconciler.notify.announcement import notification
from reconciler.notify.news import Memory, news
from reconciler.planner.guard import consent
from simulator import controllers
from simulator.promises import BrokenPromise
from simulator.simulation import evicted, operated, reader, web
from tests.simulator.guarded import CONSENT, EVICT, NEEDS_CONSENT, RECREATE, VERIFIED, at_rest, stateful

OPEN, CLOSED = "07:00-10:00 UTC", "20:00-21:00 UTC"
ALL_AT_ONCE = {"strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}}


def clone_set(replicas, **options):
    return web(replicas, **options) | {"kind": "CloneSet"}


@pytest.mark.parametrize(
    ("workload", "target"),
    [
        (web(3, spec=RECREATE), "Deployment/web"),
        (web(3, spec=ALL_AT_ONCE), "Deployment/web"),
        (web(1, spec={"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}), "Deployment/web"),
        (stateful(1), "StatefulSet/web"),
        (stateful(1, annotations={"kv-reconciler/preflight": "false"}), "StatefulSet/web"),
        (stateful(1, annotations={"configmap.reloader.stakater.com/auto": "true"}), "StatefulSet/web"),
        (stateful(2, spec={"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}), "StatefulSet/web"),
        (clone_set(1), "CloneSet/web"),
        (evicted(1), "Deployment/web"),
        (evicted(1, kind=operated), "Pods/web.database"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"now": True, "force": True}], ids=["plain", "now-and-forced"])
def test_a_restart_that_would_leave_no_pod_serving_waits_for_consent(fewest, granted, workload, target, options):
    sim, site = at_rest(workload, granted=granted)
    serving = fewest()

    ran = sim.rotate(**options)

    assert (ran.outcome, ran.verdict(target), site.secret()) == ("pending", NEEDS_CONSENT, {"pw": "two"}), ran
    assert (serving(), site.values()) == (workload["spec"]["replicas"], {"one"})
    assert sim.resync(dry_run=True).verdict(target) == NEEDS_CONSENT


@pytest.mark.parametrize(
    ("annotations", "config", "options"),
    [
        (CONSENT, {}, {}),
        ({"reloader.stakater.com/auto": "true"}, {}, {}),
        ({"secret.reloader.stakater.com/reload": "s"}, {}, {}),
        ({"kv-reconciler/window": OPEN}, {}, {}),
        ({}, {"each_cluster": {"windows": [OPEN]}}, {}),
        ({}, {"rollouts": {"allow_downtime": True}}, {}),
        ({}, {}, {"emergency": True}),
    ],
)
def test_each_form_of_consent_lets_it_restart(annotations, config, options):
    sim, site = at_rest(web(1, spec=RECREATE, annotations=annotations), config=config)

    assert (sim.rotate(**options).verdict("Deployment/web"), site.values()) == (VERIFIED, {"two"})


def test_passing_a_closed_window_is_no_consent(fewest):
    sim, _ = at_rest(stateful(1, annotations={"kv-reconciler/window": CLOSED}))
    serving = fewest()

    assert sim.rotate().verdict("StatefulSet/web") == ("pending", "outside-window")
    assert (sim.resync(now=True).verdict("StatefulSet/web"), serving()) == (NEEDS_CONSENT, 1)


@pytest.mark.parametrize("workload", [web(1), stateful(2), evicted(2)])
def test_one_that_keeps_a_pod_serving_needs_none(fewest, workload):
    sim, site = at_rest(workload)
    serving = fewest()

    assert (sim.rotate().outcome, site.values(), serving()) == ("done", {"two"}, 1)


def test_one_that_is_down_already_needs_none():
    sim, site = at_rest(web(1, spec=RECREATE))
    sim.rotate("bad", emergency=True)

    assert (sim.rotate("good").outcome, site.values()) == ("done", {"good"})


@pytest.mark.parametrize("beside", [(), (web(2, "api"),)], ids=["alone", "beside-another"])
def test_one_that_awaits_consent_holds_neither_its_neighbours_nor_a_later_wave(beside):
    sim, staging = at_rest(stateful(1), *beside, waves=2, defaults=True)
    prod = sim.sites[1]
    prod.deploy(stateful(1, annotations=CONSENT))

    ran = sim.rotate()

    assert (ran.verdict("StatefulSet/web", staging), prod.values()) == (NEEDS_CONSENT, {"two"}), ran
    assert staging.values("api") == ({"two"} if beside else set())


def test_people_are_told_once_that_consent_is_needed():
    sim, site = at_rest(stateful(1))
    request, cluster = Request(Trigger.EVENT, (Scope(),), sim.world.now), site.cluster.name
    results = sim.rotate().report.results

    first = news(request, results, {cluster: True}, {"": Memory(), cluster: Memory()}, sim.world.now)
    again = news(request, sim.resync().report.results, {cluster: True}, first.memories, sim.world.now)

    message = notification("run", request.trigger, results, first, ())
    assert (message.title, message.events) == ("Key Vault rotation needs consent to restart 1 workload", ("failed",))
    assert not again.problems


@pytest.mark.parametrize("workload", [web(2, spec=RECREATE), stateful(1), evicted(1)])
def test_the_referee_catches_a_guard_that_asks_for_no_consent(monkeypatch, workload):
    sim, _ = at_rest(workload)
    monkeypatch.setattr(consent, "for_downtime", lambda _: None)

    with pytest.raises(BrokenPromise, match="without consent"):
        sim.rotate()


def owned(workload, kind="Database", version="example.com/v1"):
    owner = {"apiVersion": version, "kind": kind, "name": "db", "uid": "o", "controller": True}
    return workload | {"metadata": workload["metadata"] | {"ownerReferences": [owner]}}


@pytest.mark.parametrize("workload", [stateful(3), web(3), clone_set(3)], ids=lambda workload: workload["kind"])
def test_an_operators_workload_is_left_alone_and_holds_no_wave(fewest, workload):
    sim, staging = at_rest(owned(workload), reader(), waves=2)
    serving = fewest()

    ran = sim.rotate()

    result = ran.result(f"{workload['kind']}/web", staging)
    assert (ran.outcome, result.reason, "Database db" in result.message) == ("partial", "operator-owned", True), ran
    assert (serving(), staging.restarts(), sim.sites[1].values("reader")) == (3, 0, {"two"})


@pytest.mark.parametrize(
    "annotations", [CONSENT, EVICT, {"kv-reconciler/restart-by": "patch"}, {"reloader.stakater.com/auto": "true"}]
)
def test_an_operators_workload_is_restarted_once_it_is_annotated(fewest, annotations):
    sim, site = at_rest(owned(stateful(3, annotations=annotations)))
    serving = fewest()

    assert (sim.rotate().outcome, site.values(), serving()) == ("done", {"two"}, 2)


@pytest.mark.parametrize("settings", [{}, {"driver": "1.6", "polling": True}], ids=["1.5", "1.6-polling"])
def test_the_routing_add_ons_placeholder_needs_no_restart(granted, settings):
    placeholder = owned(web(1, env={}), "SecretProviderClass", "secrets-store.csi.x-k8s.io/v1")
    sim, site = at_rest(placeholder, granted=granted, defaults=True, **settings)

    ran = sim.rotate()

    assert (ran.outcome, site.secret(), site.restarts()) == ("done", {"pw": "two"}, 0), ran


CLAIMS = {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
DELETES_CLAIMS = ("blocked", "deletes-claims")
WITH_A_CLAIM = {"mounts": (), "pod_spec": {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]}}


@pytest.mark.parametrize(
    "annotations", [{}, CONSENT, {"kv-reconciler/restart-by": "patch", "kv-reconciler/preflight": "false"}]
)
def test_a_clone_set_with_claims_is_never_patched_and_can_be_evicted(fewest, annotations):
    sim, site = at_rest(clone_set(3, spec=CLAIMS, annotations=annotations))
    serving = fewest()

    ran = sim.rotate(force=True, emergency=True)

    assert (ran.verdict("CloneSet/web"), serving()) == (DELETES_CLAIMS, 3)
    assert "kv-reconciler/restart-by: evict" in ran.result("CloneSet/web").message
    site.apply(clone_set(3, spec=CLAIMS, annotations=EVICT))
    assert (sim.resync().verdict("CloneSet/web"), site.restarts(), serving()) == (VERIFIED, 0, 2)


def test_one_that_reuses_no_claims_is_not_evicted_either(fewest):
    sim, site = at_rest(clone_set(3, spec=CLAIMS | {"disablePVCReuse": True}, annotations=EVICT))
    serving = fewest()

    assert (sim.rotate().verdict("CloneSet/web"), site.evictions(), serving()) == (DELETES_CLAIMS, [], 3)


@pytest.mark.parametrize(
    ("workload", "owner", "target"),
    [
        (clone_set(2, **WITH_A_CLAIM), "CloneSet", "CloneSet/web"),
        (evicted(2, kind=operated, **WITH_A_CLAIM), "Pod", "Pods/web.database"),
        (evicted(2, kind=operated, **WITH_A_CLAIM), "CloneSet", "Pods/web.database"),
    ],
)
@pytest.mark.parametrize("down", [False, True], ids=["serving", "down"])
def test_a_claim_that_would_go_with_its_pod_keeps_the_pod(workload, owner, target, down):
    sim, site = at_rest(web(1, "mounter"), workload, claims={"data": owner})
    for pod in site.pods() if down else ():
        pod.ready, pod.ready_changed = False, sim.world.now - 60

    assert (sim.rotate().verdict(target), site.evictions(), site.restarts()) == (DELETES_CLAIMS, [], 0)


def test_a_claim_that_belongs_to_the_operators_resource_does_not():
    workload = evicted(2, kind=operated, **WITH_A_CLAIM)
    sim, _ = at_rest(web(1, "mounter"), workload, claims={"data": controllers.OPERATED})

    assert sim.rotate().verdict("Pods/web.database") == VERIFIED


@pytest.mark.parametrize(
    ("image", "annotations", "verdict", "value"),
    [
        ("example.invalid/app:1", {}, NEEDS_CONSENT, "one"),
        ("example.invalid/app:1", CONSENT, VERIFIED, "two"),
        (f"example.invalid/app@sha256:{'0' * 64}", {}, VERIFIED, "two"),
    ],
    ids=["tag", "tag-with-consent", "digest"],
)
def test_a_kind_of_knatives_keeps_its_pods_if_another_image_could_ship(fewest, image, annotations, verdict, value):
    """The guard goes by the group, so the simulator's one custom controller stands in for Knative's."""
    kinds = [{"group": "serving.knative.dev", "version": "v1", "kind": "CloneSet", "pod_label": "app"}]
    sim, site = at_rest(clone_set(3, image=image, annotations=annotations), config={"workload_kinds": kinds})
    serving = fewest()

    assert (sim.rotate().verdict("CloneSet/web"), site.values(), serving()) == (verdict, {value}, 3)
