"""The `retired` message, from the end of a run to its sink. Automation revokes a credential on it."""

import pytest

from reconciler.kube import untracked
from reconciler.model.errors import PermanentError, TemporaryError
from reconciler.model.requests import Request, Scope, Trigger
from reconciler.model.teams import Area, Territory
from reconciler.model.verification import Unsearched
from reconciler.notify import sinks, watches
from reconciler.notify.notifier import notify
from reconciler.notify.watches import watch_rotations
from reconciler.service.store import Run, new_id
from reconciler.service.submit import Service
from reconciler.status.retirements import held_back
from sandbox import manifests
from simulator.product import Instance, one_thread
from simulator.simulation import Simulation, app_class, reader, web


class App(list):
    """The deployed app's notification queue and its worker."""

    def __init__(self, sim, monkeypatch):
        sim.configure(notifications=[{"type": "webhook", "url_env": "HOOK", "events": ["retired"]}])
        sim.resync()
        self.sim, self.service, self.retired = sim, Service(Instance(sim.world, sim.referee), self), []
        self.sink_is_down = False
        monkeypatch.setattr(sinks, "send", self._receive)

    def _receive(self, _, message, __):
        if self.sink_is_down:
            raise TemporaryError("The sink is down.")
        values = {each.id: each.value for each in self.sim.world.vault["db"]}
        self.tags = message.retired.tags
        self.retired.append([values[each] for each in message.retired.versions])

    def send(self, _, errand, delay=0):
        self.append(errand)

    def run(self, value=None):
        """A rotation, or without a value a sweep."""
        request = Request(Trigger.EVENT if value else Trigger.SWEEP, (Scope(),), self.service.clock.now())
        ran = self.sim.rotate(value) if value else self.sim.resync()
        watch_rotations(self.service, Run(new_id(request.started), request, ()), ran.report.results)
        self.work()
        self.work()

    def work(self):
        errands, self[:] = list(self), []
        with one_thread():
            for each in errands:
                notify(self.service, each)


@pytest.fixture
def app(either, monkeypatch):
    return App(either, monkeypatch)


def test_it_is_sent_once_when_the_last_holder_has_gone(app):
    app.sim.deploy(reader(annotations={"kv-reconciler/restart": "false"}))
    app.run("two")
    app.run()
    assert app.retired == []

    app.sim.sites[0].replace_pod("reader")
    for value in (None, None, "two"):
        app.run(value)

    assert app.retired == [["one"]]


def test_it_carries_the_retired_versions_tags(app):
    first = app.sim.world.vault["db"][0]
    first.tags = {"credential": "key1"}
    app.run("two")

    assert app.tags == {first.id: {"credential": "key1"}}


def told_by_status(app, scope=None):
    results = app.sim.resync(dry_run=True).report.results
    return " ".join(it.message for it in held_back(watches.unretired(app.service.fleet), scope or Scope(), results))


def test_status_says_what_holds_it_back_but_not_to_a_team(app):
    app.sim.deploy(reader(annotations={"kv-reconciler/restart": "false"}), manifests.secret("copy", {"pw": "one"}))
    app.run("two")
    assert "Deployment reader" in told_by_status(app)

    app.sim.sites[0].replace_pod("reader")
    app.run()
    assert ("Secret copy" in told_by_status(app), app.retired) == (True, [])
    assert told_by_status(app, Scope(within=Territory((Area("wave-1", ("*",)),)))) == ""

    app.sim.sites[0].delete_secret("copy")
    app.sim.wait(900)
    app.run()
    assert (told_by_status(app), app.retired) == ("", [["one"]])


def test_it_waits_while_the_probe_that_would_search_for_copies_fails(monkeypatch):
    app = App(Simulation(granted=False).deploy(app_class(), web(1)), monkeypatch)
    ran = app.sim.rotate()
    app.sim.sites[0].cluster.denied = ["default"]
    request = Request(Trigger.EVENT, (Scope(),), app.service.clock.now())
    watch_rotations(app.service, Run(new_id(request.started), request, ()), ran.report.results)
    app.work()
    app.work()

    assert (app.retired, "Copies were not searched" in told_by_status(app)) == ([], True)


@pytest.mark.parametrize("why", ["paused", "disabled"])
def test_it_waits_while_copies_of_the_earlier_value_cannot_be_searched_for(monkeypatch, why):
    app = App(
        Simulation(granted=False).deploy(app_class(), web(1), manifests.secret("copy", {"pw": "one"})), monkeypatch
    )
    ran = app.sim.rotate()
    if why == "paused":
        app.sim.pause(app.sim.sites[0])
    else:
        app.sim.world.vault["db"][0].enabled = False
    app.service = Service(Instance(app.sim.world, app.sim.referee), app)
    request = Request(Trigger.EVENT, (Scope(),), app.service.clock.now())
    watch_rotations(app.service, Run(new_id(request.started), request, ()), ran.report.results)
    app.work()
    app.work()

    assert (app.retired, "Copies were not searched" in told_by_status(app)) == ([], True)


def test_writing_the_same_value_again_retires_nothing(app):
    app.run("one")
    app.run()

    assert app.retired == []


def test_one_that_waited_for_its_sink_never_names_a_value_that_was_restored_meanwhile(app):
    app.sink_is_down = True
    app.run("two")
    app.sim.set_secret("db", "one")
    app.sink_is_down = False
    app.work()
    assert (app.retired, app) == ([], [])

    app.run()
    assert app.retired == [["two"]]


def test_it_waits_while_external_secrets_may_not_be_listed(app, monkeypatch):
    def refused(*_):
        return untracked.Fetchers(refused={Unsearched.EXTERNAL_SECRETS: PermanentError("Forbidden.", status=403)})

    with monkeypatch.context() as role:
        role.setattr(untracked, "fetchers", refused)
        app.run("two")
    assert app.retired == []

    app.sim.wait(900)
    app.run()
    assert app.retired == [["one"]]


@pytest.mark.parametrize("pinned", [False, True])
def test_one_that_waited_long_for_its_sink_is_verified_again(app, pinned):
    first, app.sink_is_down = app.sim.world.vault["db"][0].id, True
    app.run("two")
    if pinned:
        app.sim.deploy(app_class([{"objectName": "db", "objectVersion": first}], {}, "pinned"))
    app.sim.wait(900)
    app.sink_is_down = False
    for _ in range(3):
        app.work()

    assert (app.retired, app) == ([] if pinned else [["one"]], [])


@pytest.fixture
def checks(app, monkeypatch):
    """Each verification, while a pin holds the earlier value for good."""
    made, verify = [], watches.verify
    monkeypatch.setattr(watches, "verify", lambda *arguments: made.append(1) or verify(*arguments))
    app.sim.deploy(app_class([{"objectName": "db", "objectVersion": app.sim.world.vault["db"][0].id}], {}, "pinned"))
    app.run("two")
    made.clear()
    return made


def sweep(app, trigger=Trigger.SWEEP, results=()):
    app.sim.wait(900)
    request = Request(trigger, (Scope(),), app.service.clock.now())
    watch_rotations(app.service, Run(new_id(request.started), request, ()), results)


def test_a_holder_that_stays_is_looked_for_less_and_less_often_unless_someone_resyncs(app, checks):
    for _ in range(96):
        sweep(app)
        app.work()
    assert 8 < len(checks) < 32

    checks.clear()
    for _ in range(2):
        sweep(app, Trigger.MANUAL, app.sim.resync().report.results)
        app.work()
    assert len(checks) == 2


def test_one_check_answers_every_errand_that_was_waiting_for_it(app, checks):
    for _ in range(5):
        sweep(app)
    app.sim.wait(1)
    app.work()

    assert (len(checks), app) == (1, [])
