"""What a value that crashes its program late can harm when the configuration names only vaults, clusters and waves."""

import pytest

from reconciler.config.schema import parse_config
from simulator.simulation import Simulation, app_class, reader, web

NAMES = ("a", "b", "c")


def fleet(waves, **settings):
    sim = Simulation(waves=waves, defaults=True, **settings).deploy(app_class(), *(web(2, name) for name in NAMES))
    sim.resync()
    return sim


def restarted(site):
    return [name for name in NAMES if site.restarts(name)]


def test_the_defaults_are_one_canary_for_two_minutes_and_five_minutes_between_waves():
    config = parse_config("{vaults: [{name: kv-one}], clusters: [{name: a, kubeconfig: a}]}")

    assert (config.rollouts.canary, config.rollouts.canary_soak, config.waves.soak) == (1, 120, 300)


@pytest.mark.parametrize("value", ["bad", "late", "later"])
@pytest.mark.parametrize("waves", [1, 2])
def test_a_value_that_crashes_the_program_harms_one_workload(granted, waves, value):
    sim = fleet(waves, granted=granted)

    ran = sim.rotate(value)

    assert (ran.outcome, [restarted(site) for site in sim.sites]) == ("halted", [["a"], []][:waves]), ran


def test_a_lone_workload_that_crashes_late_halts_the_next_wave():
    sim = Simulation(waves=2, defaults=True).deploy(app_class(), web())

    assert (sim.rotate("later").outcome, sim.sites[1].values(), sim.sites[1].restarts()) == ("halted", {"one"}, 0)


@pytest.mark.parametrize(("waves", "least", "most"), [(1, 130, 180), (2, 430, 660)])
def test_a_good_value_reaches_every_workload_once_the_soaks_are_over(waves, least, most):
    sim = fleet(waves)
    began = sim.world.now

    assert sim.rotate().outcome == "done"

    assert [site.values(name) for site in sim.sites for name in NAMES] == [{"two"}] * 3 * waves
    assert least < max(pod.ready_changed for pod in sim.sites[-1].cluster.pods) - began < most


@pytest.mark.parametrize("polling", [False, True])
def test_a_new_version_of_the_same_value_does_not_wait_for_a_wave_that_is_only_presumed(granted, polling):
    sim = Simulation(waves=2, defaults=True, granted=granted, polling=polling).deploy(app_class(), web(), reader())
    sim.resync()

    ran = sim.rotate("one")

    assert {result.state for result in ran.report.results} <= {"current", "verified", "presumed"}, ran
    assert [site.restarts() + site.restarts("reader") for site in sim.sites] == [0, 0]
