import json

import pytest

from reconciler.fleet.lookup import sources_in
from reconciler.model.pauses import Pause
from reconciler.model.requests import Scope, Trigger
from reconciler.model.teams import Area, Territory
from reconciler.service.history import Query
from reconciler.setup.checks import Link
from reconciler.setup.restart_check import restart_check
from reconciler.setup.source_check import source_check
from reconciler.status.explain import explain
from reconciler.status.survey import survey
from sandbox.eso import manifests as eso
from simulator import api, people, product
from simulator.other_sources import EVERY_SOURCE, OFFER, STORE, copy_of, external
from simulator.product import Instance, one_thread
from simulator.simulation import Simulation, app_class, reader, web
from simulator.state import NAMESPACE, VAULT, VAULT_URL
from simulator.verifying import checked_verify
from tests.simulator.neighbours import Neighbours

READS = {"env": {"PW": "e/pw"}}
WHERE = "env:e/pw"


def fleet(*objects, config=None, granted=False, **options):
    sim = Simulation(config=EVERY_SOURCE | (config or {}), granted=granted, **options)
    return sim.deploy(STORE, *(objects or (external(), reader("web", **READS))))


def pokes(sim, site=None):
    targets = (target for _, at, _, target, _ in sim.writes if site is None or at == site.cluster.name)
    return sum(api.route(target)[0].endswith("externalsecrets") for target in targets)


def test_a_rotation_asks_for_one_sync_and_restarts_the_reader_once(granted):
    sim = fleet(granted=granted).proven()
    ran, (site,) = sim.rotate(), sim.sites
    assert (ran.verdict("Secret/e"), ran.verdict("Deployment/web")) == (
        ("verified", "secret-updated"),
        ("verified", "restarted"),
    )
    assert (site.values(where=WHERE), site.restarts(), pokes(sim)) == ({"two"}, 1, 1)
    sim.wait(600)
    sim.writes = []
    assert sim.resync(trigger=Trigger.SWEEP).outcome == "current"
    assert not [target for *_, target, _ in sim.writes if not api.is_journal(target)]


def test_it_needs_no_driver():
    sim = fleet(has_driver=False).proven()
    assert sim.rotate().outcome == "done"
    assert sim.sites[0].values(where=WHERE) == {"two"}


def test_an_install_restarts_nothing_and_keeps_what_the_last_write_had_proven(granted):
    sim = fleet(granted=granted)
    sim.wait(120)
    sim.sites[0].replace_pod()
    ran = sim.resync()
    assert (ran.verdict("Deployment/web"), sim.sites[0].restarts()) == (("current", "up-to-date"), 0)
    assert pokes(sim) == (0 if granted else 1)


def test_an_install_restarts_a_reader_that_the_operators_timer_left_behind():
    sim = fleet(external(refreshPolicy="Periodic", refreshInterval="5m"), reader("web", **READS))
    sim.set_secret("db", "two")
    sim.wait(400)
    assert sim.resync().verdict("Deployment/web") == ("verified", "restarted")


def test_a_pod_that_started_on_the_old_bytes_after_the_vault_moved_on_is_restarted_at_a_first_look():
    sim = fleet()
    sim.set_secret("db", "two")
    sim.wait(30)
    sim.sites[0].replace_pod()
    assert sim.resync().verdict("Deployment/web") == ("verified", "restarted")


def test_a_new_version_of_the_same_value_restarts_nothing_and_is_known_to_be_the_same(granted):
    sim = fleet(granted=granted).proven()
    first = sim.world.vault["db"][0].id
    assert sim.rotate("one").verdict("Deployment/web")[0] == "current"
    assert sim.sites[0].restarts() == 0
    assert sim.sites[0].page()["sources"]["ExternalSecret/e"]["files"][f"{VAULT}/secret/db"]["same"] == [first]


def test_a_workload_with_two_kinds_of_source_restarts_once():
    both = web(env={"A": "s/pw", "B": "e/pw"})
    sim = fleet(app_class(), external(), both, sync_takes=20).proven()
    ran, (site,) = sim.rotate(), sim.sites
    assert ran.result("Deployment/web").classes == ("ExternalSecret/e", "app")
    assert (ran.outcome, site.restarts(), site.values(), site.values(where=WHERE)) == ("done", 1, {"two"}, {"two"})


def test_a_bad_value_stops_in_the_first_wave_and_a_good_one_goes_through():
    sim = fleet(waves=2).proven()
    first, second = sim.sites
    ran = sim.rotate("bad")
    assert (ran.outcome, ran.verdict("Secret/e", second)) == ("halted", ("blocked", "halted"))
    assert (second.secret("e"), pokes(sim, second)) == ({"pw": "one"}, 0)
    assert sim.rotate("three").outcome == "done"
    assert first.values(where=WHERE) == second.values(where=WHERE) == {"three"}


def test_readers_in_a_later_wave_stay_put_when_the_operators_timer_brings_a_halted_value():
    sim = fleet(external(refreshPolicy="Periodic"), reader("web", **READS), waves=2).proven()
    sim.rotate("bad")
    sim.wait(3600)
    second = sim.sites[1]
    assert sim.resync().verdict("Deployment/web", second) == ("blocked", "halted")
    assert (second.secret("e"), second.values(where=WHERE)) == ({"pw": "bad"}, {"one"})


def test_a_secret_that_was_edited_by_hand_gets_no_sync_while_the_value_is_halted():
    sim = fleet(waves=2)
    second = sim.sites[1]
    sim.set_secret("db", "bad")
    sim.wait(60)
    second.cluster.operator_runs = False
    second.edit_secret("typed by hand", "e")
    assert (sim.resync().verdict("Secret/e", second), pokes(sim, second)) == (("blocked", "halted"), 0)


def test_one_canary_tries_the_value_before_the_other_external_secrets_are_synced():
    other = external(name="other"), reader("worker", env={"PW": "other/pw"})
    sim = fleet(external(), reader("web", **READS), *other, config={"rollouts": {"canary": 1}}).proven()
    assert sim.rotate("bad").outcome == "halted"
    assert sorted(sim.sites[0].secret(name)["pw"] for name in ("e", "other")) == ["bad", "one"]


def test_a_sync_that_began_before_our_request_proves_nothing():
    sim = fleet(sync_takes=40).proven()
    sim.sites[0].apply(external(annotations={"release": "2"}))
    sim.wait(1)
    assert sim.rotate().outcome == "done"
    assert sim.sites[0].values(where=WHERE) == {"two"}


def test_a_restored_secret_that_the_operator_takes_for_intact_is_put_right():
    sim = fleet().proven()
    (site,) = sim.sites
    people.export(sim.world, site.cluster)
    sim.rotate()
    people.restore_secret(sim.world, site.cluster, "e")
    site.replace_pod()
    assert site.values(where=WHERE) == {"one"}
    assert sim.resync(trigger=Trigger.HEAL).outcome == "done"
    assert site.values(where=WHERE) == {"two"}


def test_a_stopped_operator_is_named_and_holds_the_later_wave():
    sim = fleet(waves=2).proven()
    first, second = sim.sites
    first.cluster.operator_runs = False
    ran = sim.rotate()
    assert ran.verdict("Secret/e", first) == ("pending", "not-synced")
    assert (ran.verdict("Secret/e", second), pokes(sim)) == (("pending", "earlier-wave"), 1)
    first.cluster.operator_runs = True
    sim.wait(5)
    assert sim.resync(trigger=Trigger.SWEEP).outcome == "done"


def test_a_failing_sync_is_blocked_and_restarts_nothing():
    sim = fleet().proven()
    sim.sites[0].cluster.denied = ["operator"]
    ran = sim.rotate()
    assert ran.verdict("Secret/e") == ran.verdict("Deployment/web") == ("blocked", "sync-failed")
    assert "describe externalsecret e" in ran.result("Secret/e").message
    assert sim.sites[0].restarts() == 0


def test_a_success_without_a_secret_is_no_delivery():
    sim = fleet(external(target={"creationPolicy": "Merge"}))
    assert sim.resync().verdict("Secret/e") == ("blocked", "sync-failed")


GENERATOR = {"dataFrom": [{"sourceRef": {"generatorRef": {"kind": "Password", "name": "p"}}}]}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"refreshPolicy": "CreatedOnce"}, "ignores a request"),
        ({"refreshPolicy": "Periodic", "refreshInterval": "0s"}, "ignores a request"),
        ({"target": {"immutable": True}}, "immutable"),
        (GENERATOR, "generator"),
        ({"target": {"template": {"data": {"pw": "{{ .pw }}", "hash": "{{ bcrypt .pw }}"}}}}, "other bytes"),
        ({"target": {"template": {"templateFrom": [{"configMap": {"name": "t"}}]}}}, "another object"),
        ({"dataFrom": [{"find": {"name": {"regexp": "^d"}}}]}, "dataFrom.find"),
    ],
)
def test_one_that_a_request_would_not_help_or_would_harm_is_reported_and_left(spec, words):
    sim = fleet(external(**spec), reader("web", **READS))
    ran = sim.rotate()
    assert ran.verdict("Deployment/web") == ("skipped", "not-followed")
    assert words in ran.result("Deployment/web").message
    assert ran.report.leaves_pods_behind
    assert not [target for *_, target, _ in sim.writes if not api.is_journal(target)]


def test_its_owner_can_consent_to_syncs_with_a_generator():
    sim = fleet(external(annotations={"kv-reconciler/sync": "always"}, **GENERATOR), reader("web", **READS))
    assert sim.rotate().verdict("Deployment/web") == ("verified", "restarted")


def test_a_template_over_two_objects_follows_both_and_blames_only_the_one_that_changed():
    template = {"template": {"data": {"pw": "{{ .password }}@{{ .host }}"}}}
    sim = Simulation(config=EVERY_SOURCE, granted=False)
    sim.set_secret("host", "first", age=3600)
    sim.deploy(STORE, external({"password": "db", "host": "host"}, target=template), reader("web", **READS)).proven()
    (site,) = sim.sites
    assert sim.rotate("second", "host").outcome == "done"
    assert site.values(where=WHERE) == {"one@second"}
    sim.wait(600)
    sim.set_secret("db", "bad")
    assert checked_verify(sim.world, sim.referee).outcome.exit_status
    sim.event()
    assert [list(failure["values"]) for failure in site.page("whole.cluster")["failures"]] == [[f"{VAULT}/db"]]


def members(user, password):
    return json.dumps({"user": user, "pw": password})


def test_only_the_readers_of_a_member_that_changed_restart_and_the_others_are_no_canaries():
    sim = Simulation(config=EVERY_SOURCE | {"rollouts": {"canary": 1}}, granted=False)
    sim.set_secret("login", members("app", "one"), age=3600)
    readers = reader("a-name", env={"U": "e/user"}), reader("web", **READS), reader("worker", **READS)
    sim.deploy(STORE, external({}, dataFrom=[{"extract": {"key": "login"}}]), *readers).proven()
    (site,) = sim.sites
    assert sim.rotate(members("app", "bad"), "login").outcome == "halted"
    assert [site.restarts(name) for name in ("a-name", "web", "worker")] == [0, 1, 0]


def test_a_pinned_version_is_left_alone():
    sim = Simulation(config=EVERY_SOURCE, granted=False)
    pinned = external({"pw": {"key": "secret/db/ignored", "version": sim.world.vault["db"][0].id}})
    sim.deploy(STORE, pinned, reader("web", **READS)).proven()
    assert (sim.rotate().verdict("Deployment/web")[0], pokes(sim)) == ("current", 0)


def test_two_versions_in_one_second_need_no_grant():
    sim = fleet().proven()
    sim.wait(1 - sim.world.now % 1)
    people.set_secret(sim.world, "db", "two")
    people.set_secret(sim.world, "db", "three")
    assert sim.event().outcome == "done"
    assert sim.sites[0].values(where=WHERE) == {"three"}


def test_a_store_that_is_pointed_at_our_vault_starts_no_sync_so_an_earlier_one_does_not_count():
    sim = fleet().proven()
    (site,) = sim.sites
    sim.rotate()
    site.deploy(eso.store("https://elsewhere.vault.azure.net"), external(annotations={"release": "2"}))
    site.apply(STORE)
    assert site.secret("e") == {"pw": "db-from-elsewhere"}
    assert sim.resync().outcome == "done"
    assert site.secret("e") == {"pw": "two"}


def test_a_cluster_external_secret_is_asked_through_its_parent():
    child = external(secretStoreRef={"name": "shared", "kind": "ClusterSecretStore"})
    objects = eso.store(VAULT_URL, "shared", shared=True), eso.for_namespaces(child, [NAMESPACE])
    sim = fleet(*objects, reader("web", **READS)).proven()
    assert sim.rotate().outcome == "done"
    assert [api.route(target)[0] for *_, target, _ in sim.writes if "externalsecrets" in target] == [
        "clusterexternalsecrets"
    ]


class TestOneSyncReachesOtherNamespaces:
    """Its ClusterExternalSecret serves `bank` too, which still has the first value."""

    def fleet(self, **options):
        return fleet(eso.for_namespaces(external(), [NAMESPACE, "bank"]), reader("web", **READS), **options).proven()

    @pytest.mark.parametrize("settle", [0, 30], ids=["at once", "in a later pass"])
    @pytest.mark.parametrize(("owned", "asked"), [((NAMESPACE,), 0), ((NAMESPACE, "bank"), 1)])
    def test_a_team_may_ask_only_if_all_of_them_are_its_own(self, owned, asked, settle):
        sim = self.fleet(config={"settle": settle})
        sim.set_secret("db", "two")
        ran = sim.resync(scope=Scope(within=Territory((Area("wave-1", owned),))))
        assert (pokes(sim), ran.outcome == "done", "bank" in repr(ran)) == (asked, bool(asked), False)
        assert (sim.resync(trigger=Trigger.SWEEP).verdict("Secret/e")[0] != "pending", pokes(sim)) == (True, 1)

    def test_a_freeze_of_another_holds_it_until_an_emergency(self):
        sim = self.fleet()
        sim.configure(
            freezes=[{"from": "2000-01-01", "until": "2100-01-01", "reason": "Audit", "namespaces": ["bank"]}]
        )
        assert (sim.rotate().verdict("Secret/e"), pokes(sim)) == (("pending", "frozen"), 0)
        assert sim.event(emergency=True).outcome == "done"

    @pytest.mark.parametrize("place", [{"namespace": "bank"}, {"cluster": "wave-2"}], ids=["itself", "its entry"])
    def test_a_pause_of_another_holds_it(self, place, monkeypatch):
        sim, parse = self.fleet(waves=2), product._config
        entries = ("wave-1", 1, (NAMESPACE,)), ("wave-2", 2, ("bank",))
        monkeypatch.setattr(product, "_config", lambda settings, granted, _: parse(settings, granted, entries))
        Instance(sim.world, sim.referee).pauses.add(Pause(**place, reason="Hold.", by="ann", since=sim.world.now))
        sim.set_secret("db", "two")
        assert (sim.resync(sim.sites[0]).verdict("Secret/e"), pokes(sim)) == (("pending", "reconciler-paused"), 0)

    @pytest.mark.parametrize("value", ["two", "bad"], ids=["on trial", "halted"])
    def test_one_that_got_a_held_value_by_itself_does_not_pass_it_on(self, value, granted):
        sim = Simulation(waves=2, granted=granted, config=EVERY_SOURCE | {"waves": {"soak": "1h"}})
        first, second = sim.sites
        first.deploy(app_class(), web(1))
        sim.proven().rotate(value, timeout=300)
        second.deploy(STORE, eso.for_namespaces(external(), [NAMESPACE, "bank"]))
        sim.resync(second, timeout=60)
        assert (second.secret("e"), pokes(sim, second)) == ({"pw": value}, 0)

    def test_nor_does_one_whose_readers_are_down(self):
        sim = self.fleet(waves=2, config={"waves": {"soak": "1h"}})
        second = sim.sites[1]
        second.edit_secret("bad-typo", "e")
        second.cluster.operator_runs = False
        second.replace_pod()
        sim.wait(700)
        sim.rotate(timeout=300)
        assert (any(pod.ready for pod in second.pods()), pokes(sim, second)) == (False, 0)

    def test_a_good_value_goes_through_canaries_and_waves(self):
        sim = self.fleet(waves=2, config={"waves": {"soak": 60}, "rollouts": {"canary": 1}})
        assert (sim.rotate().outcome, pokes(sim), sim.sites[1].values(where=WHERE)) == ("done", 2, {"two"})


def test_the_history_has_the_secrets_and_restarts_of_an_external_secret_and_its_copy(monkeypatch):
    app = Neighbours(monkeypatch, **EVERY_SOURCE)
    readers = reader("web", **READS), reader("copying", env={"PW": "c/pw"})
    app.shop.deploy(STORE, external(annotations=OFFER), copy_of("e"), *readers)
    app.finish(app.submit(Trigger.SWEEP, Scope()))
    run = app.rotate()
    app.finish(run)

    (entry,) = app.service.history.page(Query(vault=VAULT, object="db", workload="Deployment/copying")).runs
    assert (entry.id, [it.versions for it in entry.restarts]) == (
        run.id,
        [{f"{VAULT}/db": app.sim.world.latest("db").id}],
    )
    whole = app.service.history.page(Query(namespace=NAMESPACE)).runs[0]
    assert {change.name for change in whole.changes} == {"e", "c", "web", "copying"}


def test_a_forged_owner_makes_no_other_namespace_sync():
    sim = fleet(eso.for_namespaces(external(name="theirs"), [NAMESPACE]))
    forged = external()
    owner = json.loads(sim.sites[0].cluster.resources["ExternalSecret/theirs"])["metadata"]["ownerReferences"]
    sim.deploy(forged | {"metadata": {**forged["metadata"], "ownerReferences": owner}})
    sim.set_secret("db", "two")
    ran = sim.resync(scope=Scope(class_name="ExternalSecret/e"))
    assert (ran.verdict("Secret/e"), pokes(sim)) == (("blocked", "sync-failed"), 0)


def test_two_sources_for_one_secret_are_reported():
    sim = fleet(external(), external(name="twin", target={"name": "e", "creationPolicy": "Orphan"}))
    assert "Another source fills Secret e" in sim.resync().result("ExternalSecret/twin").message


class TestNotEnrolled:
    @pytest.fixture
    def sim(self):
        objects = app_class(), external(), web(env={"A": "s/pw", "B": "e/pw"}), reader("worker", **READS)
        return fleet(*objects, config={"sources": ["classes"]}, waves=2).proven()

    def test_it_is_reported_and_changes_neither_the_waves_nor_the_exit_status(self, sim):
        ran, last = sim.rotate(), sim.sites[1]
        assert (ran.outcome, ran.report.leaves_pods_behind) == ("done", False)
        for target in ("Secret/e", "Deployment/worker", "Deployment/web"):
            assert ran.verdict(target, last) == ("skipped", "not-enrolled")
        assert (last.values(), last.restarts(), last.restarts("worker"), pokes(sim)) == ({"two"}, 1, 0, 0)
        assert not [target for *_, target, _ in sim.writes if "/secrets/e" in target]

    def test_in_an_emergency_it_shows_in_the_exit_status(self, sim):
        assert sim.rotate(emergency=True).report.leaves_pods_behind

    def test_force_restarts_none_of_its_own_readers(self, sim):
        sim.rotate(force=True, emergency=True)
        assert (sim.sites[1].restarts("worker"), pokes(sim)) == (0, 0)

    def test_the_timers_pass_it_over(self, sim):
        assert {result.name for result in sim.resync(trigger=Trigger.SWEEP).report.results} == {"s", "web"}

    def test_a_role_that_may_not_list_it_stops_nothing(self, sim):
        sim.sites[0].cluster.forbidden = ["externalsecrets"]
        assert sim.rotate().outcome == "done"

    def test_an_annotation_enrols_it(self, sim):
        sim.deploy(external(annotations={"kv-reconciler/sync": "true"}))
        sim.rotate()
        assert sim.sites[1].values("worker", WHERE) == {"two"}

    def test_verify_holds_its_stale_readers(self, sim):
        sim.rotate()
        assert checked_verify(sim.world, sim.referee).outcome.exit_status


def test_an_annotation_keeps_one_out():
    sim = fleet(external(annotations={"kv-reconciler/sync": "false"}), reader("web", **READS))
    assert (sim.rotate().verdict("Deployment/web"), pokes(sim)) == (("skipped", "not-enrolled"), 0)


def test_once_it_is_listed_a_role_that_may_not_list_it_is_an_error():
    sim = fleet(forbidden=["externalsecrets"])
    assert sim.resync().verdict("Cluster/wave-1") == ("blocked", "cluster-error")


def holders(sim):
    found = checked_verify(sim.world, sim.referee)
    return {f"{holder.kind}/{holder.name}" for holder in (*found.holders, *found.untracked)}


def test_verify_is_clear_only_once_the_secret_and_its_readers_are_proven(granted):
    sim = fleet(granted=granted).proven()
    sim.set_secret("db", "two")
    assert holders(sim) == {"Secret/e", "Deployment/web"}
    sim.deploy(external(annotations={"release": "2"}))
    assert "Deployment/web" in holders(sim)
    sim.event()
    assert checked_verify(sim.world, sim.referee).outcome.exit_status == 0


def test_verify_holds_a_pin_of_the_old_version():
    sim = Simulation(config=EVERY_SOURCE, granted=False)
    sim.deploy(STORE, external({"pw": {"key": "db", "version": sim.world.vault["db"][0].id}})).rotate()
    assert holders(sim) == {"ExternalSecret/e", "Secret/e"}


def test_verify_remembers_that_a_template_had_the_object_beside_another():
    sim = Simulation(config=EVERY_SOURCE, granted=False)
    sim.set_secret("api", "key", age=3600)
    both = external({"a": "api", "b": "db"}, target={"template": {"data": {"pw": "{{ .a }}:{{ .b }}"}}})
    opted_out = reader("web", annotations={"kv-reconciler/restart": "false"}, **READS)
    sim.deploy(STORE, both, opted_out).resync()
    sim.deploy(external({"pw": "api"})).resync()
    sim.set_secret("db", "two")
    assert "Deployment/web" in {f"{it.kind}/{it.name}" for it in checked_verify(sim.world, sim.referee).holders}


def status(sim):
    instance = Instance(sim.world, sim.referee)
    with one_thread():
        return survey(instance, instance.members(), Scope(), instance.clock.now(), 60)


@pytest.mark.parametrize(("policy", "clusters"), [("Periodic", ["wave-2"]), ("OnChange", [])])
def test_status_names_a_timer_that_passes_the_waves(policy, clusters):
    sim = fleet(external(refreshPolicy=policy), reader("web", **READS), waves=2)
    assert [finding.cluster for finding in status(sim).findings if finding.code == "own-timer"] == clusters


@pytest.mark.parametrize(("sources", "exit_status"), [(EVERY_SOURCE, 3), ({"sources": ["classes"]}, 0)])
def test_status_shows_a_stale_reader_and_fails_for_it_only_if_it_is_enrolled(sources, exit_status):
    sim = fleet(config=sources, has_driver=False).proven()
    sim.set_secret("db", "two")
    sim.wait(30)
    found = status(sim)
    assert {target.name for target in found.results if target.stale_since} == {"e", "web"}
    assert found.outcome.exit_status == exit_status


def test_explain_has_the_secret_and_then_its_reader():
    sim = fleet().proven()
    instance = Instance(sim.world, sim.referee)
    with one_thread():
        found = explain(instance, instance.members(), Scope(VAULT, "db"), 60)
    assert [(each.name, each.step) for each in (*found.secrets, *found.restarts)] == [("e", 1), ("web", 2)]


@pytest.mark.parametrize("sources", [EVERY_SOURCE, {"sources": ["classes"]}], ids=["enrolled", "observed"])
def test_verify_doubts_the_old_readers_of_one_that_was_pointed_elsewhere_unseen(sources):
    sim = fleet(config=sources, granted=True)
    sim.set_secret("api", "another", age=3600)
    sim.deploy(external({"pw": "api"})).set_secret("db", "two")
    assert holders(sim) == {"Deployment/web"}
    sim.wait(70)
    sim.sites[0].replace_pod()
    assert holders(sim) == set()


def test_a_halted_value_stays_halted_under_a_new_version_without_a_grant():
    other = external(name="other"), reader("worker", env={"PW": "other/pw"})
    sim = fleet(external(), reader("web", **READS), *other, config={"rollouts": {"canary": 1}}).proven()
    first = sim.set_secret("db", "bad")
    sim.event()
    assert sim.rotate("bad").outcome == "halted"
    assert sim.sites[0].values("worker", "env:other/pw") == {"one"}
    assert sim.sites[0].page()["sources"]["ExternalSecret/e"]["files"][f"{VAULT}/secret/db"]["same"] == [first]


def test_it_learns_from_a_class_that_a_new_version_has_a_halted_value():
    sim = fleet(app_class(), web(1), external(), reader("worker", **READS)).proven()
    sim.set_secret("db", "bad")
    sim.resync(scope=Scope(class_name="app"))
    assert sim.rotate("bad").verdict("Deployment/worker") == ("blocked", "halted")


@pytest.mark.parametrize("versions_before", [0, 1, 2])
def test_a_halt_holds_whichever_version_of_one_second_it_is_named_after(versions_before):
    sim = Simulation(config=EVERY_SOURCE, granted=False, waves=2)
    for _ in range(versions_before):
        sim.set_secret("db", "one")
    first, second = sim.sites
    first.deploy(app_class(), web(1))
    second.deploy(STORE, external(), reader("web", **READS))
    sim.proven().wait(1 - sim.world.now % 1)
    people.set_secret(sim.world, "db", "two")
    people.set_secret(sim.world, "db", "bad")
    assert sim.event().verdict("Secret/e", second) == ("blocked", "halted")


def test_doctor_fails_for_a_timer_in_a_later_wave_and_needs_no_driver():
    sim = fleet(external(refreshPolicy="Periodic"), reader("web", **READS), waves=2, has_driver=False)
    instance = Instance(sim.world, sim.referee)
    with one_thread():
        sources = [list(sources_in(instance, member)) for member in instance.members()]
        restarts = restart_check(Link("restarts"), instance.cluster(instance.members()[0]), sources[0])
    first, second = (
        source_check(Link("sources"), instance.config, found, has_earlier_waves=bool(wave))
        for wave, found in enumerate(sources)
    )
    assert (first.state, second.reason, restarts.state) == ("ok", "own-timer", "ok")
    assert "shop/e" in second.message and "refreshPolicy: OnChange" in second.message
