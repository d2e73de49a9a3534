"""A later wave is untouched until the earlier ones are verified. tests/simulator/test_gates.py has the decisions."""

import time

import pytest

from sandbox.waiting import wait_for
from tests.e2e.harness import crash_before_ready, deploy_usual, find, rollouts


@pytest.fixture
def staging(two_sites):
    return two_sites[0][0]


@pytest.fixture
def prod(two_sites):
    return two_sites[1][0]


@pytest.fixture
def nodes(two_sites):
    return [node for _, node in two_sites]


@pytest.fixture(autouse=True)
def two_waves(reconciler, vault, staging, prod):
    reconciler.enrol(staging, wave=1)
    reconciler.enrol(prod, wave=2)
    deploy_usual(vault, staging, prod)


def untouched(prod):
    return (prod.secret("s"), rollouts(prod)) == ({"pw": b"one"}, 0)


def test_an_override_lets_only_the_version_that_it_names_through(reconciler, vault, prod, nodes):
    crash_before_ready(nodes[0], "bad")
    for ran in (reconciler.rotate("db", "bad"), reconciler.resync("--cluster", "beta", "--force", "--now")):
        assert (ran.status, ran.outcome, untouched(prod)) == (1, "halted", True), ran

    def override(version):
        return reconciler.run(
            "override", f"{vault.name}/db", "--version", version, "--reason", "staging is at fault", "--cluster", "beta"
        )

    assert (override("0" * 32).status, untouched(prod)) == (1, True)
    ran = override(vault.find("db").version)
    assert (ran.status, nodes[1].values("web", "PW")) == (0, {"bad"}), ran
    assert "halt.overridden" in ran.stderr
    assert [
        each["message"].endswith("staging is at fault")
        for each in prod.list("Event")
        if each["reason"] == "HaltOverridden"
    ] == [True]
    assert (reconciler.rotate("db", "bad again").outcome, prod.secret("s")) == ("halted", {"pw": b"bad"})


def test_an_unreachable_wave_holds_until_the_deadline_and_then_raises_an_alert(reconciler, vault, staging, prod, proxy):
    reconciler.enrol(staging, through=proxy)
    proxy.down()
    vault.set_secret("db", "two", created=time.time() - 120)

    assert reconciler.resync("--cluster", "beta", "--no-wait").verdict("Secret/s") == ("waiting", "earlier-wave")
    reconciler.config["waves"] = {"unreachable_deadline": "1m"}
    ran = reconciler.resync("--cluster", "beta")
    assert (ran.status, ran.verdict("Secret/s"), untouched(prod)) == (1, ("failed", "wave-unreachable"), True)
    reconciler.config["waves"]["after_deadline"] = "proceed"
    assert (reconciler.resync("--cluster", "beta").outcome, prod.secret("s")) == ("done", {"pw": b"two"})


def test_through_the_function_no_timer_or_wiped_table_slips_a_halted_version_through(
    probing, vault, prod, nodes, make_host, storage
):
    host = make_host(probing.settings)
    crash_before_ready(nodes[0], "bad")
    version = vault.set_secret("db", "bad")
    assert host.deliver(vault.event("db")) == 202
    wait_for(lambda: '"outcome": "halted"' in host.logs(), 90)

    host.wait_idle()
    storage.wipe_tables()
    for timer in ("heal", "sweep"):
        host.fire(timer)
        host.wait_idle()
    plan = host.request("POST", "/api/resync", json={"cluster": "beta", "dry_run": True}).json()
    assert (find(plan, "Secret/s")["reason"], untouched(prod)) == ("halted", True)

    body = {"object": f"{vault.name}/db", "version": version, "reason": "staging is at fault"}
    assert host.request("POST", "/api/override", key=host.function_key, json=body).status_code == 401
    assert host.request("POST", "/api/override", key=host.master_key, json=body).status_code == 202
    wait_for(lambda: nodes[1].values("web", "PW") == {"bad"}, 90)
    assert "halt.overridden" in host.logs()
