import pytest

from reconciler.model.requests import Scope, Trigger
from simulator import copier, eso, ownership, people
from simulator.other_sources import EVERY_SOURCE, OFFER, STORE, copy_of, external, following
from simulator.simulation import Simulation, app_class, reader, web
from simulator.state import NAMESPACE, VAULT
from simulator.verifying import checked_verify

COPYING = reader("copying", env={"PW": "c/pw"})
WHERE = "env:c/pw"
ENROLLED = {"kv-reconciler/sync": "true"}


def with_copy(*workloads, config=None, **options):
    """Secret `c` is a copy of the class's Secret `s`."""
    sim = Simulation(config=EVERY_SOURCE | (config or {}), **options).deploy(app_class(), *(workloads or [web()]))
    offer = {"kind": "Secret", "metadata": {"name": "s", "annotations": OFFER}}
    return sim.deploy(offer, copy_of("s")).deploy(COPYING)


def test_the_readers_of_a_copy_restart_once_it_has_followed(granted):
    sim = with_copy(granted=granted, sync_takes=10).proven()
    ran, (site,) = sim.rotate(), sim.sites
    assert (ran.verdict("Secret/c")[0], ran.verdict("Deployment/copying")) == ("verified", ("verified", "restarted"))
    assert (site.values("copying", WHERE), site.restarts("copying")) == ({"two"}, 1)


def test_a_copy_of_an_external_secrets_secret_follows_without_a_grant():
    sim = Simulation(config=EVERY_SOURCE, granted=False).deploy(STORE, external(annotations=OFFER), copy_of("e"))
    sim.deploy(COPYING).resync()
    assert sim.rotate().outcome == "done"
    assert sim.sites[0].values("copying", WHERE) == {"two"}


def test_a_workload_that_reads_the_origin_and_the_copy_restarts_once():
    sim = with_copy(sync_takes=10).deploy(web(env={"A": "s/pw", "B": "c/pw"})).proven()
    assert (sim.rotate().outcome, sim.sites[0].restarts()) == ("done", 1)


def test_a_reader_of_a_copy_is_not_made_the_canary_that_its_origin_would_wait_for():
    sim = with_copy(config={"rollouts": {"canary": 1}}).proven()
    assert sim.rotate().outcome == "done"


def test_a_bad_value_reaches_no_reader_of_a_copy_in_a_later_wave():
    sim = with_copy(waves=2).proven()
    second = sim.sites[1]
    assert sim.rotate("bad").verdict("Deployment/copying", second) == ("blocked", "halted")
    assert second.values("copying", WHERE) == {"one"}


def test_a_copier_that_has_stopped_is_named_and_a_heal_goes_on_once_it_is_back():
    sim = with_copy().proven()
    (site,) = sim.sites
    site.cluster.copier_runs = False
    assert sim.rotate().verdict("Deployment/copying") == ("pending", "not-synced")
    site.cluster.copier_runs = True
    sim.wait(5)
    assert sim.resync(trigger=Trigger.HEAL).verdict("Deployment/copying") == ("verified", "restarted")


def test_a_copy_whose_origin_is_outside_the_scope_does_not_keep_the_run_waiting():
    sim = with_copy().proven()
    sim.set_secret("db", "two")
    began, ran = sim.world.now, sim.resync(scope=Scope(class_name="Secret/c"))
    assert ran.verdict("Secret/c") == ran.verdict("Deployment/copying") == ("pending", "origin-behind")
    assert sim.world.now - began < 60


def test_a_copy_of_a_secret_that_no_wave_waits_for_holds_no_wave():
    sim = with_copy(waves=2, granted=False).proven()
    sim.sites[0].cluster.denied = ["default"]
    ran = sim.rotate()
    assert ran.verdict("Deployment/copying", sim.sites[0]) == ("pending", "copied-secret")
    assert sim.sites[1].values("copying", WHERE) == {"two"}


def test_a_copy_that_was_edited_is_not_current():
    sim = with_copy().proven()
    sim.sites[0].edit_secret("typed-by-hand", "c")
    sim.wait(700)
    assert sim.resync().verdict("Secret/c") == ("pending", "not-synced")


def test_a_copy_is_only_observed_by_default():
    sim = with_copy(config={"sources": ["classes"]}).proven()
    ran = sim.rotate()
    assert (ran.outcome, ran.verdict("Deployment/copying")) == ("done", ("skipped", "not-enrolled"))
    assert sim.sites[0].restarts("copying") == 0


class TestFollowsAnnotation:
    def fleet(self, secret=None, **options):
        secret = secret or following(f"{VAULT}/db", "one")
        return Simulation(**options).deploy(secret, reader("web", env={"PW": "f/pw"}))

    def test_it_enrols_the_secret_and_its_readers_restart_once_the_tool_has_written(self):
        sim = self.fleet().proven()
        assert sim.rotate().outcome == "done"
        assert (sim.sites[0].values(where="env:f/pw"), sim.sites[0].restarts()) == ({"two"}, 1)

    def test_without_a_grant_its_bytes_are_not_compared(self):
        ran = self.fleet(granted=False).rotate()
        assert ran.verdict("Secret/f") == ran.verdict("Deployment/web") == ("skipped", "no-grant")

    def test_a_writer_that_applies_without_force_is_not_blocked_by_a_seal(self):
        sim = self.fleet()
        (site,) = sim.sites
        people.edit_secret(sim.world, site.cluster, "f", "pw", "none")
        ownership.write_secret(sim.world, site.cluster, "f", copier.COPIER, {"data/pw": "one"}, applied=True)
        sim.resync()
        for value in ("two", "three"):
            assert sim.rotate(value).verdict("Deployment/web") == ("verified", "restarted")
        assert sim.resync().outcome == "current"
        assert site.restarts() == 2

    @pytest.mark.parametrize("text", ["db", f"{VAULT}/", f"{VAULT}/db, {VAULT}/api"])
    def test_a_mistake_in_it_is_named(self, text):
        ran = self.fleet(following(text, "one"), copier_runs=False).resync()
        assert ran.verdict("Secret/f") == ("blocked", "bad-annotation")


def test_verify_holds_a_copy_and_its_readers_until_they_have_followed(granted):
    sim = with_copy(granted=granted).proven()
    sim.sites[0].cluster.copier_runs = False
    sim.rotate()
    assert {holder.name for holder in checked_verify(sim.world, sim.referee).holders} == {"c", "copying"}
    sim.sites[0].cluster.copier_runs = True
    sim.resync()
    sim.wait(5)
    sim.resync()
    assert checked_verify(sim.world, sim.referee).outcome.exit_status == 0


class TestInheritedAnnotations:
    """The operator copies an ExternalSecret's annotations to its Secret, and kubed copies them on."""

    def start(self, *origin, **options):
        copy = copy_of("e")
        copy["metadata"]["labels"] = {copier.KUBED.partition("/")[2]: NAMESPACE}
        origin = origin or (STORE, external(annotations=OFFER | ENROLLED))
        sim = Simulation(**options).deploy(*origin).deploy(copy).deploy(COPYING)
        sim.resync()
        return sim, sim.sites[0]

    def test_they_do_not_enrol_the_copy(self):
        sim, site = self.start()
        result = sim.rotate().result("Deployment/copying")
        assert ENROLLED.items() <= site.cluster.secrets["c"].section("annotations").items()
        assert (result.reason, "annotate" in result.message, site.restarts("copying")) == ("not-enrolled", False, 0)

    def test_nor_does_an_inherited_follows(self):
        origin = following(f"{VAULT}/db", "one", "e")
        origin["metadata"]["annotations"] |= OFFER
        sim, site = self.start(origin)
        sim.rotate()
        sim.wait(300)
        sim.resync()
        assert (site.secret("c"), site.restarts("copying")) == ({"pw": "two"}, 0)

    def test_nor_one_that_the_origin_has_lost_since(self):
        sim, site = self.start(config={"sources": ["classes", "external-secrets"]})
        site.cluster.copier_runs = False
        eso.apply(sim.world, site.cluster, external(annotations=OFFER), replace=True)
        sim.wait(60)
        assert sim.resync().verdict("Secret/c")[1] == "not-enrolled"

    def test_the_configuration_enrols_it(self):
        sim, site = self.start(config=EVERY_SOURCE)
        assert (sim.rotate().outcome, site.values("copying", WHERE)) == ("done", {"two"})

    def test_the_owner_of_another_tools_copy_can_still_enrol_it(self):
        sim = Simulation().deploy(STORE, external(annotations=OFFER | ENROLLED), copy_of("e", **ENROLLED))
        sim.deploy(COPYING).resync()
        assert (sim.rotate().outcome, sim.sites[0].values("copying", WHERE)) == ("done", {"two"})
