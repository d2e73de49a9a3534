"""What seals rest on. Each fact must hold for the real API server and for the simulator's."""

import base64
import copy
import time
from contextlib import ExitStack
from datetime import datetime

import msgspec
import pytest

from reconciler.kube import conversion, wire
from reconciler.model.seals import Origin
from reconciler.proof.sealing import Sealing
from reconciler.proof.seals import MARGIN, sealed_keys
from sandbox.cluster.admission import Webhook
from sandbox.cluster.client import ApiError
from simulator import api, ownership, people, views
from simulator.simulation import Simulation

BYTES = {"pw": "one", "user": "me"}


def manifest(data, **metadata):
    encoded = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", **metadata}} | (
        {"data": encoded} if data else {}
    )


class Server:
    def data(self):
        return {key: base64.b64decode(value).decode() for key, value in self.get().get("data", {}).items()}

    def entries(self):
        return {entry["manager"]: entry for entry in self.get()["metadata"]["managedFields"]}

    def seals(self, key):
        owners = (name for name, entry in self.entries().items() if f"f:{key}" in entry["fieldsV1"].get("f:data", {}))
        return {name for name in owners if name.startswith("seal")}

    def version(self):
        return self.get()["metadata"]["resourceVersion"]


class Real(Server):
    def __init__(self, namespace):
        self.namespace = namespace

    def get(self):
        return self.namespace.get("Secret", "s")

    def create(self, data, ownership=None, **fields):
        self.namespace.create(manifest(data, managedFields=ownership) | fields)

    def apply(self, manager, data, **metadata):
        try:
            self.namespace.apply(manifest(data, **metadata), manager=manager)
        except ApiError as error:
            return error.status
        return None

    def replace(self, data, ownership=None):
        self.namespace.replace(manifest(data, managedFields=ownership))

    def ownership(self):
        return self.get()["metadata"]["managedFields"]

    def delete(self):
        self.namespace.delete("Secret", "s")

    def apply_text(self, manager, texts):
        self.namespace.apply(manifest({}) | ({"stringData": texts} if texts else {}), manager=manager)

    def wait(self, seconds):
        time.sleep(seconds)
        return time.time()


class Simulated(Server):
    def __init__(self):
        simulation = Simulation()
        self.world, self.cluster = simulation.world, simulation.sites[0].cluster

    def get(self):
        return views.secret(self.cluster.secrets["s"])

    def _write(self, method, name, manager, body):
        target = f"/api/v1/namespaces/shop/secrets{name}?fieldManager={manager}"
        status, _ = api.write(self.world, self.cluster, method, target, body, applied=method == "PATCH")
        return status if status >= 400 else None

    def create(self, data, ownership=None, **fields):
        self._write("POST", "", "maker", manifest(data, managedFields=ownership) | fields)

    def apply(self, manager, data, **metadata):
        return self._write("PATCH", "/s", manager, manifest(data, **metadata))

    def replace(self, data, managers=None):
        stored = self.cluster.secrets["s"]
        stored.managers = managers or stored.managers
        ownership.update(stored, "other", views.fields_of(manifest(data)), self.world.now)

    def ownership(self):
        return copy.deepcopy(self.cluster.secrets["s"].managers)

    def delete(self):
        ownership.delete_secret(self.world, self.cluster, "s", "other")

    def apply_text(self, manager, texts):
        people.apply_text(self.world, self.cluster, "s", texts, manager)

    def wait(self, seconds):
        self.world.now += seconds
        return self.world.now


@pytest.fixture(params=["real", "simulated"])
def server(request, cluster, namespace_name):
    """With a Secret whose two keys both have the seal `seal-1`."""
    server = Real(cluster.create_namespace(namespace_name)) if request.param == "real" else Simulated()
    server.create(BYTES)
    server.apply("seal-1", BYTES)
    return server


def test_to_apply_the_same_bytes_makes_a_co_owner_that_has_no_time(server):
    before = server.version()

    server.apply("seal-2", BYTES)

    assert (server.seals("pw"), server.entries()["seal-2"].get("time")) == ({"seal-1", "seal-2"}, None)
    assert server.version() != before


def test_to_apply_other_bytes_takes_that_key_from_everyone_else(server):
    server.apply("seal-2", {"pw": "two"})

    assert (server.seals("pw"), server.seals("user")) == ({"seal-2"}, {"seal-1"})
    assert server.entries()["seal-2"]["time"]


def test_a_seal_outlasts_a_replacement_with_the_same_bytes_and_not_a_change_that_is_undone(server):
    server.replace(BYTES)
    assert server.seals("pw") == {"seal-1"}

    server.replace(BYTES | {"pw": "two"})
    server.replace(BYTES)
    assert (server.seals("pw"), server.seals("user")) == (set(), {"seal-1"})


@pytest.mark.parametrize(("value", "seals"), [("one", set()), ("two", {"seal-1"})])
def test_old_managed_fields_bring_a_seal_back_only_with_the_present_bytes(server, value, seals):
    old = server.ownership()
    server.replace(BYTES | {"pw": "two"})

    server.replace(BYTES | {"pw": value}, old)

    assert server.seals("pw") == seals


def test_a_new_secret_has_none_of_the_seals_that_it_was_created_with(server):
    old = server.ownership()
    server.delete()

    server.create(BYTES, old)

    assert server.seals("pw") == set()


def test_a_manager_that_applies_nothing_goes_and_takes_along_the_keys_that_it_alone_owned(server):
    server.apply("seal-2", BYTES | {"pw": "two"})

    server.apply("seal-2", {})

    assert ("seal-2" in server.entries(), server.data()) == (False, {"user": "me"})


def test_a_resource_version_guards_against_a_change_and_only_a_uid_against_a_deletion(server):
    old, uid = server.version(), server.get()["metadata"]["uid"]
    server.apply("seal-2", BYTES)
    assert server.apply("seal-3", BYTES, resourceVersion=old) == 409

    present = server.version()
    server.delete()
    assert server.apply("seal-3", BYTES, resourceVersion=present, uid=uid) == 409
    assert (server.apply("seal-3", BYTES, resourceVersion=present), server.data()) == (None, BYTES)


def test_an_immutable_secret_can_be_sealed(server):
    server.delete()
    server.create(BYTES, immutable=True)

    assert (server.apply("seal-2", BYTES), server.seals("pw")) == (None, {"seal-2"})


def test_a_managers_name_has_at_most_128_characters(server):
    assert [server.apply("seal".ljust(length, "x"), BYTES) for length in (128, 129)] == [None, 422]


def test_the_server_prunes_no_applier(server):
    for number in range(2, 17):
        server.apply(f"seal-{number}", BYTES)

    assert len(server.seals("pw")) == 16


def test_an_apply_of_string_data_leaves_the_seals_and_shows_only_in_its_own_date(server):
    dates = []
    for value in ("one", "one", "two"):
        server.apply_text("flux", {"pw": value})
        dates.append(server.entries()["flux"]["time"])
        server.wait(1)

    assert (server.data()["pw"], server.seals("pw")) == ("two", {"seal-1"})
    assert server.entries()["flux"]["fieldsV1"] == {"f:stringData": {"f:pw": {}}}
    assert dates[0] == dates[1] < dates[2]


def test_a_key_that_is_dropped_from_string_data_keeps_its_bytes_and_the_last_one_leaves_no_trace(server):
    server.apply_text("flux", BYTES | {"pw": "two"})
    before = server.entries()["flux"]["time"]
    server.wait(1)

    server.apply_text("flux", {"user": "me"})
    assert server.entries()["flux"]["time"] > before

    server.apply_text("flux", {})
    assert ("flux" in server.entries(), server.data()["pw"], server.seals("pw")) == (False, "two", {"seal-1"})


def test_string_data_goes_to_its_last_applier_and_outlasts_other_writes(server):
    server.apply_text("flux", {"pw": "two"})
    server.apply_text("argo", {"pw": "two"})
    server.replace(BYTES)

    assert server.entries().keys() & {"flux", "argo"} == {"argo"}


@pytest.mark.parametrize("then", ["nothing", "drops the key", "moves it to data"])
def test_a_seal_counts_only_if_it_is_later_than_an_apply_of_string_data(server, then):
    def seal():
        sealing = Sealing(origin=Origin.FOUND, sources={"pw": "kv/db@1"})
        made = sealing.seal(server.get()["metadata"]["uid"], server.wait(0))
        server.apply(made.manager, {"pw": server.data()["pw"]})

    def sealed():
        secret = conversion.secret(msgspec.json.decode(msgspec.json.encode(server.get()), type=wire.Secret))
        return set(sealed_keys(secret, {}, server.wait(0)))

    seal()
    assert sealed() == {"pw"}

    server.apply_text("flux", BYTES | {"pw": "two"})
    if then == "drops the key":
        server.apply_text("flux", {"user": "me"})
    elif then == "moves it to data":
        server.apply("flux", {"pw": "two"})
    assert sealed() == set()

    server.wait(MARGIN)
    seal()
    assert sealed() == {"pw"}


def test_an_apply_is_dated_again_if_a_seal_is_stored_during_its_admission(cluster, namespace_name):
    server, sealed = Real(cluster.create_namespace(namespace_name)), []
    server.create(BYTES)

    def overtake(secret):
        if secret["data"] != manifest(BYTES)["data"] and not sealed:
            sealed.append(server.wait(2))
            server.apply("seal-1", BYTES)

    with ExitStack() as cleanup:
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"]}
        Webhook(server.namespace, cleanup, overtake, rule=rule, canary=lambda: server.replace(BYTES))
        server.apply_text("flux", {"pw": "two"})

    assert (server.data()["pw"], server.seals("pw")) == ("two", {"seal-1"})
    assert datetime.fromisoformat(server.entries()["flux"]["time"]).timestamp() >= int(sealed[0])
