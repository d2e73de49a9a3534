"""The Functions host stand-in keeps the real one's rules."""

from pathlib import Path

import pytest

from sandbox.waiting import holds_for, wait_for


@pytest.fixture
def start(make_host):
    return lambda **options: make_host({"WORK_QUEUE": "work"}, root=Path(__file__).with_name("app"), **options)


def test_events_timers_and_routes_reach_their_functions(start, vault):
    host = start(instances=2)
    vault.set_secret("db", "one")
    assert host.deliver(vault.event("db", schema="cloudevents")) == 202
    assert host.deliver([vault.event("db") | {"subject": "bad"}, vault.event("db")]) == 500
    assert host.fire("tick")
    assert all(line in host.logs() for line in ("<CloudEvent db>", "<EventGridEvent db>", "<tick>"))

    answer = host.request("GET", "/api/runs/7")
    assert (answer.status_code, answer.text, answer.headers["Location"]) == (202, "7", f"{host.url}/api/runs/7")
    assert host.request("GET", "/api/runs/7", key="").status_code == 401
    assert host.request("GET", f"/api/runs/7?code={host.function_key}", key="").status_code == 202
    assert host.request("POST", "/api/override").status_code == 401
    assert host.request("POST", "/api/override", key=host.master_key, json={"version": "v"}).text == "v"


def test_failing_and_undecodable_messages_end_in_the_poison_queue(start, storage):
    host = start()
    host.enqueue("work", "fine")
    host.enqueue("work", "fail")
    host.enqueue("work", "{plain}", encode=False)
    host.wait_idle()
    assert storage.message_counts() == {"work": 0, "work-poison": 2}
    assert [host.logs().count(text) for text in ("<fine", "<fail", "plain")] == [1, 2, 0]


def test_a_lease_is_renewed_while_its_instance_lives_and_lapses_when_it_dies(start):
    host = start(lease=2, queues={"messageEncoding": "none"})
    host.enqueue("work", "stall", encode=False)
    wait_for(lambda: "<stall 1>" in host.logs())
    holds_for(lambda: "<stall 2>" not in host.logs(), 3)
    host.restart()
    host.wait_idle()
    assert "<stall 2>" in host.logs()
