"""The referee: holds each write and each report to the eight promises of docs/design.md."""

import base64
import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from simulator import api, controllers, excuses, serving, specs, truth
from simulator.ownership import OURS
from simulator.specs import Json
from simulator.state import Cluster, Pod, Restart, Workload, World

Result = Any
"""One of the product's results. The referee reads only the fields that its JSON has."""

FRESH = ("current", "verified")
IN_PROGRESS = ("waiting", "restarting")
_STARTS_WITHIN = 60
_LEDGER = "annotations/kv-reconciler/ledger"


class BrokenPromise(BaseException):
    """Not an `Exception`, so that the product cannot swallow it."""

    def __init__(self, promise: str, what: str) -> None:
        super().__init__(f"{promise}: {what}")
        self.promise = promise


@cache
def _traces(value: str) -> tuple[str, ...]:
    digests = (hashlib.new(name, value.encode()).hexdigest()[:12] for name in ("md5", "sha1", "sha256"))
    # A short word could be in a message by chance.
    return (*([value, base64.b64encode(value.encode()).decode()] if len(value) > 7 else []), *digests)


def _is_starting(world: World, cluster: Cluster, pod: Pod) -> bool:
    is_new = not pod.last_run and world.now - pod.created < _STARTS_WITHIN
    return is_new and (pod.started is not None or truth.can_start(world, cluster, pod.template))


def _failed_by_itself(pod: Pod) -> bool:
    """A story made it crash, and not a release that was broken from the start."""
    return bool(pod.crashed_with) and not specs.template(pod.template).broken


def _was_healthy(cluster: Cluster, pod: Pod, value: str) -> bool:
    """Only the journal knows that a workload which is down on an earlier value had served before that."""
    earlier = {*cluster.failed_with.get(pod.workload, ())} & {*cluster.failed_on} - {value}
    is_down = not any(each.ready for each in cluster.pods if each.workload == pod.workload)
    return truth.is_sound(cluster.workloads[pod.workload]) and not (cluster.journal_lost and earlier and is_down)


def _shows_it(world: World, pod: Pod) -> bool:
    """Without a grant, an earlier version's id says nothing of its value until a probe has compared the two."""
    latest = {versions[-1].id for versions in world.vault.values() if versions}
    return world.granted or all(latest >= set(mount.versions.values()) for mount in pod.mounts.values())


def about(cluster: Cluster, results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.namespace in ("", cluster.namespace)]


def _failed_by_ledger(world: World, cluster: Cluster) -> set[str]:
    ledgers = " ".join(stored.fields.get(_LEDGER, "") for stored in cluster.classes.values())
    return {each.value for each in world.vault.get("db", ()) if '"failures"' in ledgers and each.id in ledgers}


def _has_own_journal(cluster: Cluster) -> bool:
    """Another cluster's pass makes the page too, to leave its failures there."""
    page = cluster.journal.get("journal.whole.cluster")
    return page is not None and any(json.loads(text).keys() - {"failures"} for text in page.data.values())


class Referee:
    def __init__(self, world: World) -> None:
        self.world = world
        self.excused: set[str] = set()
        self._began, self._forced = world.now, False
        self._emergency = False
        self._cured: set[str] = set()
        self._probed: set[tuple[str, str]] = set()

    def begin(self, *, forced: bool, overridden: str, emergency: bool = False) -> None:
        self._emergency = emergency
        self._began, self._forced = self.world.now, forced
        # A namespace has these values already, by its own identity, though it may have lost that access since.
        self._probed = {
            (cluster.name, value)
            for cluster in self.world.clusters
            for secret in cluster.secrets.values()
            if truth.is_probe(secret.name)
            for value in secret.section("data").values()
        }
        released = (each.value for versions in self.world.vault.values() for each in versions if each.id == overridden)
        self.world.overridden = sorted({*self.world.overridden, *released})
        # A pod with nothing due will not crash, so whatever made its values fatal has been cured.
        well = (pod for each in self.world.clusters for pod in each.pods if pod.ready and pod.due == math.inf)
        self._cured = {value for pod in well for value in pod.received.values()}
        new = (cluster for cluster in self.world.fleet if not _has_own_journal(cluster))
        unrecorded = (each for cluster in new for each in self.world.tenants(cluster.name))
        named = (value for cluster in unrecorded for value in _failed_by_ledger(self.world, cluster))
        self.world.inherited = sorted({*self.world.inherited, *named})

    def value_read(self) -> None:
        if not self.world.granted:
            raise BrokenPromise("No escalation", "the reconciler read a value without a grant")

    @contextmanager
    def watching(self, cluster: Cluster, method: str, target: str, body: Json) -> Iterator[None]:
        resource, name, _ = api.route(target)
        name = name or body.get("metadata", {}).get("name", "")
        self._no_leak(
            json.dumps({key: value for key, value in body.items() if key != "data" or api.is_journal(target)}) + target
        )
        if resource in api.WORKLOADS and name in cluster.workloads and "dryRun" not in target:
            self._restart(cluster, cluster.workloads[name])
        if api.is_eviction(target) and "dryRun" not in target:
            for pod in (each for each in cluster.pods if each.name == name and each.deleted is None):
                self._eviction(cluster, pod)
        if resource == "pods" and method == "DELETE" and not truth.is_probe(name):
            raise BrokenPromise("No harm", f"pod {name} was deleted")
        if resource.endswith("externalsecrets"):
            self._poke(cluster, name)
        before = cluster.secrets[name].section("data") if resource == "secrets" and name in cluster.secrets else {}
        yield
        if resource == "secrets" and not truth.is_probe(name):
            self._secret_written(cluster, name, before)

    def _no_leak(self, text: str) -> None:
        for versions in self.world.vault.values():
            if any(trace in text for each in versions for trace in _traces(each.value)):
                raise BrokenPromise("No leak", f"a value or its hash is in {text}")

    def _secret_written(self, cluster: Cluster, name: str, before: dict[str, str]) -> None:
        if name not in cluster.secrets:
            raise BrokenPromise("No gap", f"Secret {name} was deleted")
        after, wanted = cluster.secrets[name].section("data"), truth.secret_data(self.world, cluster, name)
        if after != before and truth.is_foreign(cluster, name):
            raise BrokenPromise("No harm", f"the bytes of Secret {name} were changed, which someone else writes")
        read = {each.key for pod in cluster.pods for each in specs.template(pod.template).reads if each.secret == name}
        if lost := [key for key in before.keys() - after.keys() if key in wanted or read & {key, None}]:
            raise BrokenPromise("No gap", f"Secret {name} lost {lost}")
        accounts = {specs.template(specs.template_of(each.spec)).account for each in cluster.workloads.values()}
        standalone = [each.section("annotations") for each in cluster.classes.values()]
        accounts |= {
            each.get("kv-reconciler/service-account", "default") for each in standalone if "kv-reconciler/sync" in each
        }
        for key, value in after.items() - before.items():
            if value != wanted.get(key):
                raise BrokenPromise("Fresh", f"{name}/{key} was given something other than the current value")
            if not self.world.granted and accounts <= set(cluster.denied) and (cluster.name, value) not in self._probed:
                raise BrokenPromise("No escalation", f"{name}/{key} was written though no pod may read it")
            if key in before:
                self._tried_first(cluster, value)
            self._contained(cluster, value)

    def _poke(self, cluster: Cluster, name: str) -> None:
        """It delivers the latest values, as a write of ours would. A Secret that is missing gets them anyway."""
        secret = cluster.secrets.get(name)
        held = secret.section("data") if secret else {}
        for key, value in truth.secret_data(self.world, cluster, name).items() - held.items():
            if key in held:
                self._tried_first(cluster, value)
                self._contained(cluster, value)

    def _tried_first(self, cluster: Cluster, value: str) -> None:
        """No pod is ever ready on a `bad` value, so one that replaces a working value has overtaken its trial."""
        world = self.world
        if (
            value in {*self.world.overridden, *self._cured}
            or not value.startswith("bad")
            or not all(pod.ready for pod in cluster.pods if pod.workload)
        ):
            return
        for earlier in (each for each in world.clusters if each.wave < cluster.wave and value not in cluster.delivered):
            for pod in (each for each in earlier.pods if each.workload and each.ready):
                template = specs.template(pod.template)
                could_try = template.checks_readiness and truth.can_start(world, earlier, pod.template)
                could_try &= truth.is_sound(earlier.workloads[pod.workload]) and not self._may_stay(earlier, pod)
                if could_try and value in truth.wanted(world, earlier, pod).values():
                    raise BrokenPromise("Contained", f"{value!r} went to {cluster.name} before {earlier.name} ran it")

    def _may_stay(self, cluster: Cluster, pod: Pod) -> bool:
        """Its workload has opted out, or follows one that has."""
        own = cluster.workloads[pod.workload].annotations
        leaders = (each for each in cluster.workloads.values() if each.name in own.get("kv-reconciler/after", ""))
        return any(each.get("kv-reconciler/restart") == "false" for each in (own, *(it.annotations for it in leaders)))

    def _spares_the_others(self, cluster: Cluster, workload: str, value: str) -> None:
        """Once a value is halted, only a workload that failed on it may try it again, in its own wave too."""
        world = self.world
        failed_here = any(value in each.failed_on for each in world.clusters if each.wave == cluster.wave)
        is_reported = world.halted.get(value, math.inf) <= cluster.wave
        is_halted = failed_here and is_reported and value not in {*world.overridden, *self._cured}
        if is_halted and value not in cluster.failed_with.get(workload, ()):
            what = f"{value!r} went to {workload} in {cluster.title} after it was halted"
            self._excuse(excuses.halted_value_unseen(world, value), "Contained", what)

    def _contained(self, cluster: Cluster, value: str) -> None:
        if value in {*self.world.overridden, *self._cured, *cluster.delivered}:
            return
        for earlier in (each for each in self.world.clusters if each.wave < cluster.wave and value in each.failed_on):
            failing = [
                pod for pod in earlier.pods if not pod.deleted and pod.last_run and value in pod.received.values()
            ]
            witnesses = (pod for pod in failing if _was_healthy(earlier, pod, value) and _shows_it(self.world, pod))
            if any(pod.last_run and pod.last_run[1] <= self._began for pod in witnesses) or value in self.world.halted:
                raise BrokenPromise("Contained", f"{value!r} went to {cluster.name} after failing in {earlier.name}")
        cluster.delivered = (
            sorted({*cluster.delivered, value}) if value.startswith(("bad", "late")) else cluster.delivered
        )

    def _restart(self, cluster: Cluster, workload: Workload) -> None:
        world = self.world
        pods = [pod for pod in cluster.pods if pod.workload == workload.name and pod.deleted is None]
        self._harmless_patch(cluster, workload, pods)
        workload.just_restarted = True
        for pod in pods:
            for value in set(truth.wanted(world, cluster, pod).values()) - set(pod.received.values()):
                self._contained(cluster, value)
                self._spares_the_others(cluster, workload.name, value)
        self._needed_restart(cluster, workload, pods)

    def _needed_restart(self, cluster: Cluster, workload: Workload, pods: Sequence[Pod]) -> None:
        world = self.world
        last = cluster.restarted_at.get(workload.name, 0)
        cluster.restarted_at[workload.name] = world.now
        # With Reloader's annotation, an owner asks for restarts that no container's bytes explain.
        if self._forced or any(each.endswith("reloader.stakater.com/reload") for each in workload.annotations):
            return
        if not any(truth.is_stale(world, cluster, pod) or self._files_behind(cluster, pod) for pod in pods):
            self._excuse(excuses.needless_restart(world, cluster, pods), "Once", f"{workload.name} was current")
        elif all(truth.refreshes_by_itself(world, cluster, pod) for pod in pods):
            raise BrokenPromise("Once", f"{workload.name} was restarted for files that it would have reread")
        changes = [
            *(each.created for versions in world.vault.values() for each in versions),
            *(each.at for each in cluster.changes if each.by != OURS),
            *(
                (each.time or 0) + excuses.edit_is_known_after(cluster)
                for stored in cluster.classes.values()
                for name, each in stored.managers.items()
                if OURS not in name
            ),
        ]
        if max(changes) + 1 < last and not workload.annotations.get("simulator/reverted"):
            what = f"{workload.name} was restarted again though nothing had changed"
            self._excuse(excuses.repeated_restart(world, cluster), "Once", what)

    def _harmless_patch(self, cluster: Cluster, workload: Workload, pods: Sequence[Pod]) -> None:
        """What the controller then stops is counted in `serving`."""
        world = self.world
        stops_first = workload.kind != "Deployment" or controllers.limits(workload)[1] > 0
        at_stake = any(pod.ready or _is_starting(world, cluster, pod) for pod in pods)
        if stops_first and at_stake and not truth.can_replace(world, cluster, workload):
            raise BrokenPromise("No harm", f"{workload.name} was restarted though its replacement cannot start")
        if workload.kind == "CloneSet" and specs.parsed(workload.spec).get("volumeClaimTemplates"):
            raise BrokenPromise("No harm", f"{workload.name} was patched, which deletes its claims")
        cluster.restarts[workload.name] = self._noted(cluster, workload)

    def _noted(self, cluster: Cluster, workload: Workload) -> Restart:
        consented = serving.has_consent(self.world, workload, emergency=self._emergency)
        return serving.note_restart(cluster, workload, consented=consented)

    def _eviction(self, cluster: Cluster, pod: Pod) -> None:
        world, workload = self.world, cluster.workloads[pod.workload]
        others = [each for each in cluster.pods if each.workload == pod.workload and each is not pod]
        if workload.kind in ("Pod", "Job"):
            raise BrokenPromise("No harm", f"pod {pod.name} was evicted though nothing replaces it")
        failed_by_us = not pod.ready and "kv-reconciler/revision" in pod.template
        if not (truth.asks_for_eviction(workload) or failed_by_us or "kv-reconciler/restart-by" in pod.template):
            raise BrokenPromise("No harm", f"pod {pod.name} was evicted though its owner did not ask for that")
        if specs.parsed(workload.spec).get("disablePVCReuse"):
            raise BrokenPromise("No harm", f"pod {pod.name} was evicted, which deletes its claims")
        unseen = excuses.looks_scaled_down(world, cluster, workload, forced=self._forced)
        self.excused |= {"eviction: member-unseen"} if unseen else set()
        members = len(others) + 1 if unseen else specs.parsed(workload.spec)["replicas"]
        if (
            pod.ready
            and not unseen
            and (harm := serving.harm(cluster, workload, self._noted(cluster, workload), [pod]))
        ):
            raise BrokenPromise("No harm", harm)
        if pod.ready and sum(map(serving.serves, others)) < members - 1:
            raise BrokenPromise("No harm", f"pod {pod.name} was evicted while another was not serving")
        if pod.ready and not truth.can_replace(world, cluster, workload):
            raise BrokenPromise("No harm", f"pod {pod.name} was evicted though its replacement cannot start")
        for value in truth.wanted(world, cluster, pod).values():
            self._contained(cluster, value)
            self._spares_the_others(cluster, workload.name, value)
        if not (self._forced or truth.is_stale(world, cluster, pod) or self._files_behind(cluster, pod)):
            self._excuse(excuses.needless_restart(world, cluster, [pod]), "Once", f"pod {pod.name} was current")

    def _files_behind(self, cluster: Cluster, pod: Pod) -> bool:
        """After a rollback, a poll may have left files behind that the program has not read."""
        wanted = truth.wanted(self.world, cluster, pod)
        held = {f"file:{name}/{file}": value for name, each in pod.mounts.items() for file, value in each.files.items()}
        return any(wanted.get(where, value) != value for where, value in held.items())

    def _excuse(self, rule: str | None, promise: str, what: str) -> None:
        if rule is None:
            raise BrokenPromise(promise, f"{what}, and no rule excuses that")
        self.excused.add(rule)

    def reported(self, cluster: Cluster, results: Sequence[Result], *, whole: bool) -> None:
        world = self.world
        self._no_leak(" ".join(each.message for each in results))
        for result in results:
            if result.reason == "internal-error":
                raise BrokenPromise("No loss", f"{result.title}: {result.message}")
            if result.reason == "halted":
                self._halted(cluster, result)
            if result.state not in FRESH:
                continue
            changes = cluster.changes
            meanwhile = bool(changes) and changes[-1].at > self._began and changes[-1].by != OURS
            meanwhile |= any(change.foreign == result.name and change.at > self._began for change in changes)
            vouched = result.kind == "Secret" and result.reason != "unused" and not meanwhile
            if vouched and not truth.secret_is_right(world, cluster, result.name):
                raise BrokenPromise("Fresh", f"Secret {result.name} is wrong, and was reported {result.state}")
            for pod in self._pods(cluster, result) if whole else ():
                # What a container reads while the pass waits for a probe is the next pass's business.
                read_at = pod.started or max([pod.filled_at, *(each.at for each in pod.mounts.values())])
                if read_at <= self._began and truth.is_stale(world, cluster, pod):
                    raise BrokenPromise(
                        "Fresh", f"pod {pod.name} holds {pod.received}, and was reported {result.state}"
                    )

    def _halted(self, cluster: Cluster, result: Result) -> None:
        named = {each.value for versions in self.world.vault.values() for each in versions if each.id in result.message}
        earlier = [each for each in self.world.clusters if each.wave <= cluster.wave]
        # Pods that got two new values at once have failed on all that they hold.
        failed = {value for each in earlier for held in each.failed_with.values() for value in held}
        failed |= {value for each in earlier for value in each.failed_on}
        failed |= {
            value for each in earlier for pod in each.pods if _failed_by_itself(pod) for value in pod.crashed_with
        }
        failed |= {*self.world.halted, *self.world.inherited}
        members = {member for each in named if each.startswith("{") for member in json.loads(each).values()}
        if not (truth.mistakable(self.world, cluster, named) | members) & failed:
            raise BrokenPromise("Contained", f"{named} is halted though no pod failed on it")
        fatal = {each for each in named & failed if each.startswith(("bad", "late"))}
        really = {value for each in earlier for value in each.failed_on}
        for value in sorted(fatal & really):
            self.world.halted[value] = min(self.world.halted.get(value, cluster.wave), cluster.wave)

    def _pods(self, cluster: Cluster, result: Result) -> list[Pod]:
        if result.kind == "Pods":
            return [pod for pod in cluster.pods if pod.workload == result.name.rpartition(".")[0]]
        workload = cluster.workloads.get(result.name)
        return (
            [pod for pod in cluster.pods if pod.workload == result.name]
            if workload and workload.kind == result.kind
            else []
        )

    def at_rest(self, cluster: Cluster, results: Sequence[Result]) -> bool:
        """Every workload is fresh, or reported for a cause that is real. Says whether one is left in doubt."""
        world, unknown = self.world, False
        reported = {pod.workload: each for each in results for pod in self._pods(cluster, each)}
        for name in cluster.workloads:
            pods = [pod for pod in cluster.pods if pod.workload == name]
            stale, result = any(truth.is_stale(world, cluster, pod) for pod in pods), reported.get(name)
            is_enrolled = result is not None and result.reason != "not-enrolled"
            if (
                result is not None
                and is_enrolled
                and (result.state == "unknown" or (stale and result.state == "presumed"))
            ):
                self._excuse(
                    excuses.unproven(world, cluster, pods, result.state), "No loss", f"{name} is {result.state}"
                )
                # Without the operator, no restart brings a proof for its Secrets or their copies.
                if not cluster.operator_runs and excuses.reads_foreign(cluster, pods):
                    continue
                # No restart ends the doubt about a pod that only drains.
                live = (pod for pod in pods if not pod.deleted)
                unknown |= result.state == "unknown" or any(truth.is_stale(world, cluster, pod) for pod in live)
            elif stale and (result is None or not excuses.real_cause(world, cluster, name, result.reason)):
                raise BrokenPromise("No loss", f"{name} stays stale: {result and (result.reason, result.message)}")
        return unknown
