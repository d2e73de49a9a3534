"""What people and their pipelines do to the vault and to a cluster."""

import copy
import json
import math
import zlib
from collections.abc import Mapping

from simulator import api, clock, controllers, driver, eso, ownership, specs, truth, views
from simulator.ownership import PERSON
from simulator.specs import Json
from simulator.state import TENANT, Backup, Cluster, Pod, Version, Workload, World

LEDGER = "annotations/kv-reconciler/ledger"
RESTARTED = "kv-reconciler/restarted"


def add_tenant(world: World, beside: Cluster) -> Cluster:
    """The last record stays the last."""
    tenant = Cluster(name=beside.name, namespace=TENANT, wave=beside.wave, driver=beside.driver, polling=beside.polling)
    world.clusters.insert(len(world.clusters) - 1, tenant)
    return tenant


def set_secret(world: World, name: str, value: str, *, age: float = 0) -> str:
    versions = world.vault.setdefault(name, [])
    # Ids say nothing of order, as in Key Vault.
    version = f"{zlib.crc32(f'{name}{len(versions)}'.encode()):08x}".rjust(32, "a")
    versions.append(Version(id=version, value=value, created=world.now - age))
    return version


def apply(world: World, cluster: Cluster, manifest: Json) -> None:
    """As Helm or `kubectl apply` does: annotations that others added stay."""
    kind, metadata = manifest["kind"], manifest["metadata"]
    name = metadata["name"]
    if kind in eso.KINDS.values():
        eso.apply(world, cluster, manifest)
        return
    if kind in ("SecretProviderClass", "Secret"):
        store, write = (
            (cluster.secrets, ownership.write_secret) if kind == "Secret" else (cluster.classes, ownership.write_class)
        )
        before = store[name].fields if name in store else {"type": "Opaque"} if kind == "Secret" else {}
        write(world, cluster, name, PERSON, before | views.fields_of(manifest))
        return
    spec = manifest["spec"]["jobTemplate"]["spec"] if kind == "CronJob" else manifest["spec"]
    if kind == "Pod":
        spec = {
            "template": {"metadata": {key: metadata.get(key, {}) for key in ("labels", "annotations")}, "spec": spec}
        }
    if name not in cluster.workloads:
        cluster.workloads[name] = Workload(
            kind=kind, name=name, uid=cluster.uid(name), spec="{}", edited=0, generation=0
        )
    workload = cluster.workloads[name]
    workload.annotations = workload.annotations | metadata.get("annotations", {})
    workload.owner = next(map(json.dumps, metadata.get("ownerReferences", ())), "")
    patch(world, workload, spec)


def patch(world: World, workload: Workload, spec: Json) -> None:
    changed = json.dumps(api.merged(specs.parsed(workload.spec), spec), sort_keys=True)
    if changed != workload.spec:
        if workload.generation and truth.is_sound(workload):
            workload.sound_until = math.inf if workload.just_restarted else world.now
        workload.spec, workload.edited = changed, world.now
        workload.generation, workload.version = workload.generation + 1, workload.version + 1


def delete_workload(world: World, cluster: Cluster, name: str) -> None:
    """Garbage collection takes its pods, and the Secrets that nothing else owns."""
    uid = cluster.workloads.pop(name).uid
    cluster.pods = [pod for pod in cluster.pods if pod.workload != name]
    for secret in list(cluster.secrets.values()):
        if (owners := secret.section("ownerReferences")) and all(each.startswith(uid) for each in owners):
            ownership.delete_secret(world, cluster, secret.name, PERSON)


def replace_pod(world: World, cluster: Cluster, pod: Pod) -> None:
    controllers.evict(world, cluster, pod)


def lose_node(world: World, cluster: Cluster, pod: Pod, seconds: float) -> None:
    """The pod is evicted from a dead node, and stays in Terminating until that is removed."""
    replace_pod(world, cluster, pod)
    pod.ready, pod.gone_at = False, world.now + seconds


def silence_node(world: World, pod: Pod) -> None:
    pod.silent, pod.ready, pod.ready_changed, pod.due = True, False, world.now, math.inf


def edit_secret(world: World, cluster: Cluster, name: str, key: str, value: str) -> None:
    ownership.write_secret(world, cluster, name, PERSON, cluster.secrets[name].fields | {f"data/{key}": value})


def apply_text(world: World, cluster: Cluster, name: str, texts: Mapping[str, str], manager: str = PERSON) -> None:
    """`kubectl apply --server-side` of `stringData`. It waits out admission, as a write meanwhile would redate it."""
    clock.advance(world, cluster.admission_takes)
    fields = {ownership.TEXT + key: value for key, value in texts.items()}
    ownership.write_secret(world, cluster, name, manager, fields, applied=True)


def export(world: World, cluster: Cluster) -> None:
    """Remembers the classes and Secrets as `kubectl get -o yaml` shows them, less their owners."""
    for kind, store in (("class", cluster.classes), ("secret", cluster.secrets)):
        for name, stored in store.items():
            fields = {key: value for key, value in stored.fields.items() if not key.startswith("ownerReferences/")}
            world.exports[f"{cluster.name}/{kind}/{name}"] = fields
    annotations = {name: stored.section("annotations") for name, stored in cluster.classes.items()}
    annotations |= {name: workload.annotations for name, workload in cluster.workloads.items()}
    cluster.backup = copy.deepcopy(Backup(secrets=cluster.secrets, journal=cluster.journal, annotations=annotations))


def restore_from_backup(world: World, cluster: Cluster, name: str) -> None:
    """A backup tool makes the Secret again, and then patches its old `managedFields` in."""
    if cluster.backup and (saved := cluster.backup.secrets.get(name)):
        ownership.delete_secret(world, cluster, name, PERSON)
        ownership.write_secret(world, cluster, name, PERSON, saved.fields).managers = copy.deepcopy(saved.managers)


def lose_journal(world: World, cluster: Cluster) -> None:
    cluster.journal_lost |= bool(cluster.journal)
    cluster.journal = {}


def rewind_journal(world: World, cluster: Cluster) -> None:
    saved = copy.deepcopy(cluster.backup.journal) if cluster.backup else {}
    if {name: page.data for name, page in saved.items()} != {name: page.data for name, page in cluster.journal.items()}:
        cluster.journal_writes += 1
        for page in saved.values():
            page.version = cluster.journal_writes
        cluster.journal, cluster.journal_lost = saved, True


def rewind_hints(world: World, cluster: Cluster, *, lost: bool = False) -> None:
    """Our annotations on classes and workloads go back to what the backup has, or are lost."""
    saved = cluster.backup.annotations if cluster.backup and not lost else {}
    for name in cluster.classes:
        set_ledger(world, cluster, name, saved.get(name, {}).get(LEDGER.partition("/")[2]))
    for name, workload in cluster.workloads.items():
        record = saved.get(name, {}).get(RESTARTED)
        if workload.annotations.get(RESTARTED) != record:
            others = {key: text for key, text in workload.annotations.items() if key != RESTARTED}
            workload.annotations, workload.version = (
                others | ({RESTARTED: record} if record else {}),
                workload.version + 1,
            )


def restore_secret(world: World, cluster: Cluster, name: str, source: str = "") -> None:
    before = cluster.secrets[name].fields if name in cluster.secrets else {}
    ownership.write_secret(
        world, cluster, name, PERSON, before | world.exports[f"{source or cluster.name}/secret/{name}"]
    )


def set_ledger(world: World, cluster: Cluster, name: str, ledger: str | None) -> None:
    provider = cluster.classes[name]
    if provider.fields.get(LEDGER) != ledger:
        fields = {key: value for key, value in provider.fields.items() if key != LEDGER}
        ownership.update(provider, PERSON, fields | ({LEDGER: ledger} if ledger else {}), world.now)


def sync_driver(world: World, cluster: Cluster, pod: Pod) -> None:
    """What the driver does for each pod every few minutes."""
    for name in pod.mounts:
        (driver.poll if cluster.polling else driver.sync)(world, cluster, pod, name)
        driver.sync(world, cluster, pod, name)
