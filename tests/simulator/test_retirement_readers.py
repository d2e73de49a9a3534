"""`retired` waits for the readers that the reconciler does not restart, as it does for those that it does."""

import json

import pytest

from sandbox import manifests
from simulator import people, specs
from simulator.other_sources import STORE, external
from simulator.simulation import Simulation, app_class, web
from tests.simulator.guarded import CONSENT, RECREATE
from tests.simulator.test_copies import A_MINUTE, copy, verify
from tests.simulator.test_retirement import App, told_by_status
from tests.simulator.test_retirement_soak import let_pass

DAY = 86400
FIRST = "first-password"


def document(password):
    return json.dumps({"pw": password})


class Estate:
    """`web` runs on the whole document, whatever is in it. `orders` takes one member, and can fail on that."""

    def __init__(self, monkeypatch, way, first=FIRST, replicas=1, **options):
        self.way, self.sim = way, Simulation(defaults=True)
        self.sim.world.vault["db"][0].value = document(first)
        orders = web(replicas, "orders", mounts=(), env={"PW": "e/pw"}, **options)
        self.sim.deploy(app_class(), web(1), STORE, self._secret(first), orders)
        self.app, self.site = App(self.sim, monkeypatch), self.sim.sites[0]
        self.sim.wait(900)

    def _secret(self, password):
        if self.way == "copy":
            return copy(password, "e")
        return external({"pw": {"key": "db", "property": "pw"}}, annotations={"force-sync": password})

    def rotate(self, password):
        """The owner of `orders` follows by hand, when the soak of `web` is long over."""
        self.app.run(document(password))
        self.sim.deploy(self._secret(password)).wait(900)
        for pod in self.site.pods("orders"):
            people.replace_pod(self.sim.world, self.site.cluster, pod)
        self.sim.wait(15)

    def retired_after(self, *waits):
        for seconds in waits:
            let_pass(self.app, seconds)
            self.app.run()
        return bool(self.app.retired)


@pytest.fixture(params=["copy", "observed"])
def way(request):
    return request.param


@pytest.mark.parametrize("value", ["bad-password", "later-password", "mute-password"])
def test_it_is_never_sent_while_a_reader_fails_on_the_new_value(monkeypatch, way, value):
    estate = Estate(monkeypatch, way)
    estate.rotate(value)

    assert not estate.retired_after(0, 15, 300, 2 * DAY)
    assert verify(estate.sim).outcome == "clear"
    assert "Deployment/orders in wave-1/shop reads the new value" in told_by_status(estate.app)


def test_it_follows_the_readers_soak_without_another_run(monkeypatch, way):
    estate = Estate(monkeypatch, way)
    estate.rotate("good-password")
    assert not estate.retired_after(30)
    assert "Deployment/orders in wave-1/shop has not yet run" in told_by_status(estate.app)

    let_pass(estate.app, 300)
    assert estate.app.retired == [[document(FIRST)]]


@pytest.mark.parametrize("standby", ["orders-1", "*"])
def test_a_standby_does_not_hold_it_back(monkeypatch, way, standby):
    parallel = {"kind": manifests.stateful_set, "spec": {"podManagementPolicy": "Parallel"}}
    estate = Estate(monkeypatch, way, replicas=2, pod_annotations={specs.STANDBY: standby}, **parallel)
    estate.rotate("good-password")

    assert estate.retired_after(600, DAY)


def test_a_reader_that_was_broken_before_does_not_hold_it_back(monkeypatch, way):
    estate = Estate(monkeypatch, way, first="bad-from-the-start")
    estate.rotate("bad-as-ever")

    assert estate.retired_after(600, DAY)


def test_a_reader_that_one_rotation_broke_is_not_excused_from_the_next(monkeypatch, way):
    estate = Estate(monkeypatch, way)
    estate.rotate("bad-password")
    assert not estate.retired_after(900)
    estate.rotate("bad-again")
    assert not estate.retired_after(900, 2 * DAY)

    estate.rotate("good-password")
    assert estate.retired_after(900)


def test_a_reader_that_has_recovered_is_excused_no_longer(monkeypatch):
    estate = Estate(monkeypatch, "copy", first="bad-from-the-start")
    estate.rotate("good-password")
    assert not estate.retired_after(A_MINUTE)
    estate.rotate("bad-password")

    assert not estate.retired_after(900)


def test_a_pod_that_has_the_new_value_written_out_is_a_reader(monkeypatch):
    sim = Simulation(defaults=True)
    sim.world.vault["db"][0].value = document(FIRST)
    app = App(sim.deploy(app_class(), web(1)), monkeypatch)
    typed = {"env": [{"name": "PW", "value": "good-password"}], "readinessProbe": {"tcpSocket": {"port": 80}}}
    sim.deploy(web(1, "typed", mounts=(), env={}, container=typed, pod_annotations={specs.STANDBY: "*"}))
    app.run(document("good-password"))
    let_pass(app, 900)

    assert (app.retired, "Deployment/typed" in told_by_status(app)) == ([], True)


def test_an_enrolled_reader_that_is_never_ready_is_left_to_its_trial(monkeypatch):
    idle = web(1, "idle", spec=RECREATE, annotations=CONSENT, pod_annotations={specs.STANDBY: "*"})
    sim = Simulation(defaults=True).deploy(app_class(), web(1), idle)
    sim.wait(900)
    app = App(sim, monkeypatch)
    app.run("two")
    let_pass(app, 900)
    app.run()

    assert app.retired == [["one"]]
