"""Samples of all that an installation has stored. Add to them; changing one means that an upgrade loses data."""

import base64
import json
import zlib
from functools import reduce
from operator import getitem
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from reconciler.azure.aks import StoredEndpoint, StoredGroup
from reconciler.engine.requeue import Progress
from reconciler.fleet.versions import Throttle
from reconciler.model.journal import ClusterPage, Page
from reconciler.model.pauses import Pause
from reconciler.model.restarts import restart_of
from reconciler.model.results import Result
from reconciler.model.seals import seal_named, secret_digest, sources_digest
from reconciler.model.vault import History
from reconciler.notify.news import Memory
from reconciler.notify.notification import Notification
from reconciler.notify.notifier import read_errand
from reconciler.planner.gate.budget import Slot
from reconciler.service.duplicates import First
from reconciler.service.lease import Lock
from reconciler.service.store import CaughtUp, Part, Records, Run
from reconciler.service.worker import read_wake
from reconciler.sources.csi.migration import ledger_of, with_table_halts
from reconciler.storage.account import StorageTable
from tests.unit.planner.records import provider

RUN = "1798182491189-97558b41da76"
ALPHA = "15070794f9a7cc24"
REQUEST = """{"trigger":"event","started":1798182491.2,
  "scopes":[{"vault":"kv","object":"db","namespace":"shop","class_name":"app"}],
  "options":{"dry_run":true,"force":true,"now":true,"release":{"object":"kv/db","version":"v2","reason":"why"}},
  "expected":[{"ref":{"vault":"kv","kind":"secret","name":"db"},"version":"v2"}],
  "expiries":[{"object":"kv/db","version":"v1","expires":1799000000.0,"expired":false}],"distrusted":["kv"]}"""
RESULT = """{"cluster":"alpha","namespace":"shop","kind":"Deployment","name":"web","state":"verified",
  "reason":"restarted","message":"It was restarted.","classes":["app"],"secrets":["s"],
  "objects":[{"object":"kv/db","wanted":"v2","created":1798182490.0,"running":["v2"],"stale":false,
    "rolled_out":true,"pinned":false,"failed":true}],"retry_at":null,"changed_at":1798182492.677}"""
ROWS = {
    ("runs", RUN): (
        Run,
        f'{{"id":"{RUN}","request":{REQUEST},"clusters":["alpha"],"finished":1798182493.0,"only":"alpha"}}',
    ),
    (f"inbox-{ALPHA}", RUN): (
        Progress,
        f"""{{"request":{REQUEST},"due":1798182492.0,"deadline":1798189691.2,"results":[{RESULT}],
          "remaining":[{{"namespace":"shop","class_name":"app"}}],"quiet":2,"errors":1}}""",
    ),
    (f"run-{RUN}", ALPHA): (Part, f'{{"cluster":"alpha","results":[{RESULT}]}}'),
    ("caught-up", ALPHA): (CaughtUp, '{"cluster":"alpha","until":4102444800.0}'),
    ("locks", ALPHA): (Lock, '{"holder":"0123456789abcdef","until":1798182506.0}'),
    ("budget", "rollouts"): (tuple[Slot, ...], '[["alpha","shop/Deployment/web",["kv"],1798183092.0]]'),
    ("aks-endpoints", ALPHA): (StoredEndpoint, '{"server":"https://one.example","ca":"Y2E=","fresh_until":1.0}'),
    ("aks-groups", ALPHA): (
        StoredGroup,
        '{"clusters":[{"id":"/one","name":"one","tags":{"a":"b"}}],"fresh_until":1.0}',
    ),
    ("aks-allowance", "subscription"): (float, "1798182501.1"),
    ("throttled", "kv"): (Throttle, '{"until":1798182501.0,"message":"Try later.","status":429}'),
    ("announced", ALPHA): (Memory, '{"problems":{"a":["x",1.0]},"changes":{"b":["y",2.0]},"once":{"c":["z",3.0]}}'),
    ("outbox", RUN): (
        Notification,
        f"""{{"id":"{RUN}","run":"{RUN}","trigger":"event","outcome":"done","events":["finished"],"title":"Done",
          "problems":[],"problem_count":0,"known_problems":0,"changes":[{RESULT}],"change_count":1,
          "expiries":[{{"object":"kv/db","version":"v1","expires":1.0,"expired":true,"workloads":["web"],
            "workload_count":1}}],"waiting_for":["beta"],"version":1}}""",
    ),
    ("vault-kv", "secret.db"): (
        History,
        """{"ref":{"vault":"kv","kind":"secret","name":"db"},"read_at":1798182492.3,"versions":[{"id":"v2",
          "created":1798182490.0,"updated":1798182491.0,"enabled":false,"not_before":1.0,"expires":2.0}]}""",
    ),
}
LATER_RUN = "1798182491190-97558b41da77"
ROWS |= {
    ("runs", LATER_RUN): (
        Run,
        f'{{"id":"{LATER_RUN}","request":{REQUEST},"clusters":[],"finished":1.0,"succeeded":true,"same_as":"{RUN}"}}',
    ),
    ("inbox-beta", RUN): (
        Progress,
        f"""{{"request":{REQUEST},"due":1.0,"deadline":2.0,"looked":0.5,"slow":true,
          "watched":[{{"namespace":"shop","labels":{{"app":"web"}},"restarted":0.6}}]}}""",
    ),
    ("locks", "beta"): (
        Lock,
        '{"holder":"a","until":2.0,"turns":[{"holder":"a","until":2.0,"began":1.0,"lane":"heal","runs":["heal"]}]}',
    ),
    ("inbox-gamma", RUN): (Progress, f'{{"request":{REQUEST},"due":1.0,"deadline":2.0,"large":true}}'),
    ("halts", ALPHA): (tuple[Result, ...], f"[{RESULT}]"),
    ("events", ALPHA): (First, f'{{"run":"{RUN}","at":1798182491.2}}'),
    ("dormant", ALPHA): (frozenset[str], '["0123456789abcdef"]'),
    ("unreachable", ALPHA): (float, "1798182611.2"),
}
HALTS = """[{"cluster":"wave-1","namespace":"shop","kind":"Deployment","name":"web","state":"failed",
  "reason":"crash-loop","message":"","classes":["app"],"secrets":[],"objects":[{"object":"kv-sim/db",
    "wanted":"aaaaaaaaaaaaaaaaaaaaaaaab68ab3f1","created":1800000075.0,"running":[],"stale":false,"rolled_out":false,
    "pinned":false,"failed":true,"trial":null}],"retry_at":null,"changed_at":null}]"""
ROWS |= {
    ("halts", "1b10beae11095fc1"): (tuple[Result, ...], HALTS),
    ("pauses", "all"): (
        tuple[Pause, ...],
        '[{"cluster":"","namespace":"","reason":"incident","by":"operator","since":1800000076.271,"until":null}]',
    ),
}
LEDGER = """{"v":1,"uid":"class-uid","generation":3,
  "files":{"db":{"recipe":"kv/secret/db","version":"v2","same":["v1"],"tied":["v3"],"pinned":true,"since":1.0,"born":2.0}},
  "secrets":{"s":{"uid":"secret-uid","checked":1798182492.669,"resource_version":"253","written":1798182492.669,
    "contested":true,"reverts":1,"keys":{"pw":{"source":"kv/secret/db@v2","at":1798182492.654,
      "stale_before":1798182490.0,"fresh_from":1798182493.0,
      "wrong":[{"lack":"other-bytes","start":0.0,"end":1798182492.669,"at":1798182492.669,"certain":false},
        {"lack":"no-key","start":1.0}],"pending":{"lack":"no-secret","start":2.0}}}}},
  "probes":{"kv-reconciler-probe-1":{"at":1798182492.0,"reason":"probe-failed","message":"It could not mount."}},
  "tries":{"workload-uid":["240d0275e0ecae8e",1,1798182492.677]},"released":{"kv/db":"v2"},
  "endings":{"workload-uid":[1798182499.0,{"kv/db":"v2"}]}}"""
RESTART = """{"v":1,"goal":"240d0275e0ecae8e","attempt":1,"at":1798182492.677,"secrets":{"s":1798182492.669},
  "versions":{"kv/db":"v2"},"was_healthy":true,"replicas":2}"""


LATER_LEDGER = """{"v":1,"uid":"class-uid","generation":3,"seen":4,"former":{"kv/old":1798182400.0},
  "halts":[{"object":"kv/db","version":"v3","target":"Deployment web in staging/shop",
    "place":"staging/shop","at":4.0}],
  "files":{"db":{"recipe":"kv/secret/db","version":"v2","unseen_edit":3.0,"different":["v1"]}},
  "secrets":{"s":{"uid":"secret-uid","checked":5.0,"generation":3,"keys":{"pw":{"source":"kv/secret/db@v2","at":5.0,
    "timeline":[[1.0,"no-secret",false,2.0],[4.0,"v1",true,5.0]],"until":6.0}}}},
  "endings":{"workload-uid":[1798182499.0,{},{"v2":1798182498.0}]},
  "failures":[{"object":"kv/db","version":"v0","workload":"Deployment/web","at":2.0,"lasted":8.0}]}"""
LATER_RESTART = RESTART.replace('"replicas":2', '"replicas":2,"serving":1,"untried":["kv/db"],"unchecked":["claims"]')
RESTART_AFTER_FAILURE = RESTART.replace(
    '"replicas":2',
    '"replicas":2,"failures":[{"object":"kv/db","version":"v1","workload":"Deployment/web","at":1798182400.5,'
    '"lasted":1.5,"shared":true}]',
)


PACKED_LEDGER = (
    "zlib:eJwdi8EKgCAQBf/lnTekuvk3pltIYrFrXsR/z7oMA8M0VNiZ8MQAC5+c6vQ54eDM4"
    "kq8MuxK2GNihW0I20dhH28ey1mNshcuZgRCZdF/QV3Qe38BxZ4fLg=="
)
PADDED_LEDGER = b'{"v":1,"uid":"class-uid","generation":3' + b" " * 2**23 + b"}"


def assert_whole(opened, sample):
    """A later release may add fields, but must keep each of the sample's."""

    def cut(value, like):
        if isinstance(value, dict) and isinstance(like, dict):
            return {key: cut(value[key], like[key]) for key in like if key in value}
        if isinstance(value, list) and isinstance(like, list) and not any(value[len(like) :]):
            return list(map(cut, value, like))
        return value

    assert cut(json.loads(msgspec.json.encode(opened)), json.loads(sample)) == json.loads(sample)


@pytest.fixture
def entities(storage):
    with storage.tables() as service:
        yield service.create_table("kvreconciler")


def test_each_kind_of_row_opens_whole_and_is_found_by_its_keys(entities):
    for (partition, key), (_, sample) in ROWS.items():
        entities.create_entity({"PartitionKey": partition, "RowKey": key, "format": 1, "json": sample})
    table = StorageTable(None)

    for (partition, key), (shape, sample) in ROWS.items():
        assert_whole(table.get(partition, key).read(shape), sample)
    records = Records(table)
    assert (records.report(RUN).outcome, list(records.inbox("alpha"))) == ("done", [RUN])
    assert records.caught_up("alpha")


def test_a_large_row_is_compressed_across_properties(entities):
    shape, sample = ROWS[f"run-{RUN}", ALPHA]
    packed = zlib.compress(sample.encode())
    entities.create_entity(
        {"PartitionKey": "p", "RowKey": "old", "format": 1, "zlib00": packed[:50], "zlib01": packed[50:]}
    )
    table = StorageTable(None)
    large = [base64.b64encode(zlib.crc32(str(each).encode()).to_bytes(4)).decode() for each in range(40_000)]
    table.put("p", "new", large)

    assert_whole(table.get("p", "old").read(shape), sample)
    assert table.get("p", "new").read(list[str]) == large
    assert "zlib01" in entities.get_entity("p", "new")


@pytest.mark.parametrize(
    ("text", "generation"),
    [
        (
            PACKED_LEDGER,
            3,
        ),
        ("zlib:not base64", 0),
        ("zlib:AAAA", 0),
        (f"zlib:{base64.b64encode(zlib.compress(PADDED_LEDGER)).decode()}", 0),
    ],
    ids=["whole", "not base64", "not zlib", "past the limit"],
)
def test_a_packed_ledger_opens_and_a_damaged_one_counts_as_empty(text, generation):
    packed = msgspec.structs.replace(provider(), uid="class-uid", annotations={"kv-reconciler/ledger": text})

    ledger = ledger_of(packed)

    assert (ledger.generation if ledger else 0) == generation
    assert [file.recipe for file in (ledger.files.values() if ledger else ())] == ["kv/secret/db"] * bool(generation)


def test_a_row_that_cannot_be_read_hides_no_other(entities):
    rows = [{"format": 2, "json": "1"}, {"format": 1}, {"format": 1, "zlib00": b"x"}, {}, {"format": 1, "json": "1"}]
    for number, fields in enumerate(rows):
        entities.create_entity({"PartitionKey": "p", "RowKey": str(number), **fields})

    assert [row.read_or_none(int) for row in StorageTable(None).rows("p")] == [None, None, None, None, 1]


@pytest.mark.parametrize(
    ("read", "sample"),
    [
        (read_wake, f'{{"v":1,"cluster":"alpha","run":"{RUN}","at":1798182492.5,"tries":2}}'),
        (read_wake, '{"v":1,"cluster":"alpha","run":"heal"}'),
        (read_errand, f'{{"v":1,"run":"{RUN}"}}'),
        (read_errand, f'{{"v":1,"run":"{RUN}","message":"{RUN}","sink":"0123456789abcdef","attempt":2}}'),
    ],
)
def test_each_queue_message_opens_whole(read, sample):
    assert_whole(read(sample.encode()), sample)


def without(sample, *paths):
    """Less the fields at those paths, which served only the inference that seals have replaced."""
    document = json.loads(sample)
    for *parents, last in (path.split(".") for path in paths):
        del reduce(getitem, parents, document)[last]
    return json.dumps(document)


@pytest.mark.parametrize(
    ("sample", "retired"), [(LEDGER, ()), (LATER_LEDGER, ("secrets.s.generation", "secrets.s.keys.pw.until"))]
)
def test_a_ledger_opens_whole(sample, retired):
    annotated = msgspec.structs.replace(provider(), uid="class-uid", annotations={"kv-reconciler/ledger": sample})

    assert_whole(ledger_of(annotated), without(sample, *retired))


@pytest.mark.parametrize(
    ("sample", "elsewhere"), [(RESTART, ()), (LATER_RESTART, ("unchecked",)), (RESTART_AFTER_FAILURE, ("failures",))]
)
def test_the_record_of_a_restart_opens_whole(sample, elsewhere):
    record = restart_of(SimpleNamespace(annotations={"kv-reconciler/restarted": sample}))

    assert_whole(record, without(sample, "secrets", *elsewhere))
    assert record.revision == "240d0275e0ecae8e.1"


def test_a_ledger_that_release_0_2_0_compressed_opens_with_every_key():
    text = (Path(__file__).parent / "released" / "ledger-0.2.0.txt").read_text().strip()
    annotated = msgspec.structs.replace(provider(), uid="class-app-uid1", annotations={"kv-reconciler/ledger": text})
    plain = zlib.decompress(base64.b64decode(text.removeprefix("zlib:")))
    keys = json.loads(plain)["secrets"]["s"]["keys"]

    retired = ["secrets.s.generation", *(f"secrets.s.keys.{key}.until" for key in keys)]
    assert_whole(ledger_of(annotated), without(plain, *retired))
    assert len(keys) == 261


@pytest.mark.parametrize(("cluster", "copy"), [("wave-1", False), ("wave-2", True)])
def test_the_tables_row_of_halts_becomes_a_failure_in_the_journal_once(cluster, copy):
    stored = msgspec.json.decode(HALTS, type=tuple[Result, ...])

    facts = with_table_halts(ClusterPage(), cluster, stored, 1800000100)

    (failure,) = facts.failures
    assert (failure.place, failure.copy) == (("wave-1", "shop", "Deployment/web"), copy)
    assert failure.halted == {"kv-sim/db": "aaaaaaaaaaaaaaaaaaaaaaaab68ab3f1"}
    assert with_table_halts(facts, cluster, stored, 1800000200) == facts


CLUSTER_PAGE = """{"failures":[{"cluster":"alpha","namespace":"shop","workload":"Deployment/web","at":47.9,
    "values":{"kv/db":"v3","kv/api":"a2"},"cleared":["kv/api"],"lasted":1.0,"copy":true,"shared":true,"imported":true}],
  "overrides":[["kv/db","v2",3.0]],"imported":["the table"],"ledgers":["0123456789abcdef"],
  "apps":{"https://app.example":["shop"]}}"""
PAGE = """{"sources":{"app":{"uid":"class-uid","generation":1,"seen":46.0,"gaps":[[0.0,9.0]],"former":{"kv/old":5.0},
    "files":{"db":{"recipe":"kv/secret/db","version":"v3","same":["v1"],"different":["v2"],"tied":["v4"],"pinned":true,
      "born":40.0,"edited":1.0,"mapped":2.0,"repinned":3.0}},"probes":{"probe-1":{"at":4.0}},"at":46.4}},
  "secrets":{"s":{"uid":"secret-uid","since":16.0,"written":41.2,"contested":true,"reverts":1,"spared":["pod-uid"],
    "spared_from":7.0,"at":41.3,"keys":{"pw":{"source":"kv/secret/db@v3","seal":"8958a11bc606ba08",
      "former":[[17.0,"kv/secret/db@v2"]],"disturbed":8.0,"imported":true}}}},
  "workloads":{"web-uid":{"baseline":2,"idle":1,"template":"33727909","stamp":"goal.1","values":{"kv/db":"v3"},
    "begun":true,"pods":["pod-uid"],"since":44.0,"passed":{"kv/api":["a1",6.0]},"at":46.4}},
  "restarts":{"web-uid":{"v":1,"goal":"goal","attempt":1,"at":43.0,"versions":{"kv/db":"v3"},"was_healthy":true,
    "replicas":2}},
  "evictions":{"db-uid":{"pod":"db-0","uid":"pod-uid","at":5.0,"awaited":2,"group":"db"}}}"""
DISTURBED_PAGE = """{"secrets":{"s":{"uid":"secret-uid","keys":{"pw":{"bypassed":8.0,"unseen":6.0}},"at":41.3}},
  "workloads":{"web-uid":{"baseline":2,"starting":1,"members":["web-0","web-1"],"values":{"kv/db":"v3"},"begun":true,
    "release":"0123456789abcdef","ailing":true,"cut_short":true,"at":46.4}}}"""


@pytest.mark.parametrize(("shape", "sample"), [(ClusterPage, CLUSTER_PAGE), (Page, PAGE), (Page, DISTURBED_PAGE)])
def test_the_journals_pages_open_whole(shape, sample):
    assert_whole(msgspec.json.decode(sample, type=shape), sample)


def test_a_seal_is_read_and_its_digests_stay_the_same():
    manager = "kv-reconciler-seal.changed.1800000041.be412bd95be84b49.8958a11bc606ba08"
    source = "kv-sim/secret/db@aaaaaaaaaaaaaaaaaaaaaaaa2f83e24b"

    seal = seal_named(manager, frozenset({"pw"}))

    assert (seal.origin, seal.time, seal.manager) == ("changed", 1800000041, manager)
    assert (seal.secret, seal.sources) == (secret_digest("secret-s-uid1"), sources_digest({"pw": source}))
