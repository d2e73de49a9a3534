"""A check that could not be made is a no, and what is wrong is found before anything is stopped or written."""

import pytest

from reconciler.model.requests import Trigger
from sandbox import manifests
from simulator import api, people, specs, truth
from simulator.simulation import app_class, evicted, reader, web
from tests.simulator.guarded import CONSENT, RECREATE, VERIFIED, at_rest, stateful

BLOCKED = ("blocked", "preflight-failed")


@pytest.mark.parametrize("resource", ["poddisruptionbudgets", "serviceaccounts", "resourcequotas"])
@pytest.mark.parametrize("workload", [web(4), stateful(2), evicted(2)], ids=["rolling", "set", "evicted"])
def test_a_right_that_the_checks_lack_blocks_the_restart(fewest, resource, workload):
    sim, site = at_rest(workload, web(1, "surges"), forbidden=[resource])
    serving, target = fewest(), f"{workload['kind']}/web"

    ran = sim.rotate()

    assert (ran.verdict(target), "manifests" in ran.result(target).message) == (BLOCKED, True), ran
    assert (serving(), site.values("surges")) == (workload["spec"]["replicas"], {"two"})


@pytest.mark.parametrize("mounts", ["app", ()])
def test_with_probes_off_no_serving_pod_is_stopped_unless_its_owner_waives_the_preflight(fewest, mounts):
    sim, site = at_rest(web(1, "surges"), stateful(2, mounts=mounts), config={"probe": {"enabled": False}})
    serving = fewest()

    assert (sim.rotate().verdict("StatefulSet/web"), serving(), site.values("surges")) == (BLOCKED, 2, {"two"})

    site.apply(stateful(2, mounts=mounts, annotations={"kv-reconciler/preflight": "false"}))
    assert sim.resync().verdict("StatefulSet/web") == VERIFIED


@pytest.mark.parametrize(
    "slowly",
    [{specs.PULL_SECONDS: "198"}, {specs.PULL_SECONDS: "400"}, {specs.START_SECONDS: "400"}],
    ids=["just-started", "still-pulling", "within-its-startup-probe"],
)
def test_a_pod_that_is_slow_to_start_is_not_stopped_as_if_it_were_down(slowly):
    sim, site = at_rest(web(1, spec=RECREATE, annotations=CONSENT, pod_annotations=slowly))
    site.replace_pod()
    sim.wait(185)
    (pod,), site.cluster.bans_image = site.pods(), True

    assert (pod.ready, sim.rotate().verdict("Deployment/web")) == (False, BLOCKED)

    sim.wait(300)
    assert (site.pods(), pod.ready) == ([pod], True)


@pytest.mark.parametrize("workload", [web(2), stateful(2)], ids=["surges", "stops-first"])
def test_a_patch_that_the_fence_would_refuse_is_found_before_the_secret_is_written(fewest, granted, workload):
    sim, site = at_rest(workload, mutated=["web"], granted=granted)
    serving, target = fewest(), f"{workload['kind']}/web"

    ran = sim.rotate()

    assert (ran.verdict(target), "mutating webhook" in ran.result(target).message) == (BLOCKED, True), ran
    assert (site.secret(), site.restarts(), serving()) == ({"pw": "one"}, 0, 2)
    site.cluster.mutated = []
    assert sim.resync().outcome == "done"


def test_such_a_workload_keeps_the_value_from_no_other():
    sim, site = at_rest(web(), reader(), mutated=["web"])

    assert (sim.rotate().verdict("Deployment/web"), site.values("reader")) == (BLOCKED, {"two"})


@pytest.mark.parametrize(("dead_node", "down_for"), [(False, 45), (True, 45), (True, 3600)])
def test_a_pod_that_lacks_another_secret_keeps_its_chance_to_start(dead_node, down_for):
    other = manifests.secret("other", {"key": "k"})
    sim, site = at_rest(other, web(1, spec=RECREATE, annotations=CONSENT, env={"PW": "s/pw", "KEY": "other/key"}))
    site.delete_secret("other")
    people.lose_node(sim.world, site.cluster, site.pods()[0], 10**6 if dead_node else 1)
    sim.wait(down_for)

    assert sim.rotate().verdict("Deployment/web") == BLOCKED

    site.deploy(other)
    assert [pod.ready for pod in site.pods()] == [True]


PULL = "kubernetes.io/dockerconfigjson"


def pulling(granted, *workloads):
    provider = app_class(["db", "pull"], {"s": {"pw": "db"}})
    keys = [{"key": ".dockerconfigjson", "objectName": "pull"}]
    provider["spec"]["secretObjects"].append({"secretName": "registry", "type": PULL, "data": keys})
    sim, site = at_rest(provider=app_class(), granted=granted)
    sim.set_secret("pull", '{"auths": {}}', age=3600)
    sim.deploy(provider, *workloads).wait(60)
    sim.resync()
    return sim, site


@pytest.mark.parametrize("workload", [web(2), stateful(2), evicted(2)], ids=["surges", "set", "evicted"])
def test_nothing_restarts_onto_a_value_that_its_secret_cannot_take(fewest, granted, workload):
    sim, site = pulling(granted, workload)
    serving, target = fewest(), f"{workload['kind']}/web"

    for ran in (sim.rotate("not json at all", "pull"), sim.resync()):
        assert [ran.verdict("Secret/registry"), ran.verdict(target)] == [("blocked", "bad-value")] * 2, ran

    assert (site.restarts(), site.evictions(), serving()) == (0, [], 2)
    assert sim.rotate('{"auths": {"a": {}}}', "pull").verdict(target) == VERIFIED


def probes(sim):
    created = (body for *_, method, target, body in sim.writes if (method, api.route(target)[0]) == ("POST", "pods"))
    return [pod["spec"] for pod in created if truth.is_probe(pod["metadata"].get("name", ""))]


def on_an_empty_pool(parameters, **options):
    provider = app_class(parameters=parameters)
    idle = web(0, pod_spec={"nodeSelector": {"pool": "gpu"}}, **options)
    sim, site = at_rest(idle, reader(), provider=provider, granted=False)
    sim.wait(60)
    site.cluster.empty_pools = ["gpu"]
    sim.writes.clear()
    return sim, site


@pytest.mark.parametrize(
    ("parameters", "options"),
    [({"clientID": "id"}, {}), ({}, {"node_publish_secret": "login"})],
    ids=["workload-identity", "service-principal"],
)
def test_a_probe_wakes_no_node_pool_where_its_identity_needs_none(fewest, parameters, options):
    sim, site = on_an_empty_pool(parameters, **options)
    serving = fewest("reader")

    assert (sim.rotate().outcome, site.values("reader"), serving()) == ("done", {"two"}, 1)
    assert [pod.get("nodeSelector") for pod in probes(sim)] == [None]


def test_a_probe_that_needs_that_pool_is_tried_less_and_less_often(fewest):
    sim, site = on_an_empty_pool({"useVMManagedIdentity": "true", "clientID": "id"})
    serving = fewest("reader")
    assert sim.rotate().verdict("Secret/s") == ("blocked", "probe-timed-out")

    for _ in range(48):
        sim.wait(900)
        sim.resync(trigger=Trigger.SWEEP)

    assert 3 < len(probes(sim)) < 9
    site.cluster.empty_pools = []
    assert (sim.resync().outcome, site.values("reader"), serving()) == ("done", {"two"}, 1)


def standalone(account):
    annotations = {"kv-reconciler/sync": "always"} | ({"kv-reconciler/service-account": account} if account else {})
    return app_class(annotations=annotations)


@pytest.mark.parametrize("account", ["", "payments"])
def test_a_class_without_a_pod_is_fetched_only_as_an_account_that_consents(account):
    other = web(1, "other", mounts=(), env={}, service_account=account or "default")
    sim, site = at_rest(other, provider=standalone(account), granted=False, consenting=["someone-else"])

    result = sim.resync().result("Secret/s")

    assert (result.reason, "kv-reconciler/probe" in result.message) == ("no-grant", True)
    assert (site.secret(), probes(sim)) == (None, [])
    site.cluster.consenting = [account or "default"]
    assert (sim.resync().outcome, site.secret()) == ("done", {"pw": "one"})


@pytest.mark.parametrize(("named", "denied", "secret"), [("shop", [], {"pw": "one"}), ("payments", ["shop"], None)])
def test_or_as_one_that_a_workload_mounting_the_class_uses(named, denied, secret):
    sim, site = at_rest(web(0, service_account="shop"), provider=standalone(named), granted=False, denied=denied)

    assert (site.secret(), {pod["serviceAccountName"] for pod in probes(sim)}) == (secret, {"shop"})
