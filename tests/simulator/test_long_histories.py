"""Histories that are too long for the search to reach, and that a planner easily gets wrong."""

import pytest

from simulator.explore import replay

QUICK, QUICK_16 = "in mid-rotation, several steps a second", "in mid-rotation, several steps a second, driver 1.6"
EVICTED, HALTED = "an operator's pods, evicted", "two waves, halted"

HISTORIES = {
    "a pass without a dropped object does not end that object's halt": (
        "slow admission",
        "class gains an object, bad value, class gains an object, pass, pass, Secret deleted, pass, "
        "class gains an object, crash before write 9, Secret restored with its seals, class points elsewhere, pass, "
        "pass, class gains an object, new pod",
    ),
    "a workload that still has its slot takes its turn under a shared budget": (
        "one budget across workloads",
        "class gains an object, pass, pass, pass, half a minute, pass, class points elsewhere, new reader",
    ),
    "a probe compares the versions again that a lost journal knew to be equal": (
        "a second tenant, probes, the default gates",
        "same value, half a minute, pass, journal lost",
    ),
    "the old pods show that a workload whose records are gone was healthy": (
        HALTED,
        "bad value, annotations lost, journal rewound",
    ),
    "a restart's record does not make pods that were never ready healthy": (
        "pods that are never ready",
        "new value, pass, journal lost in wave 1",
    ),
    "a canary that needs a second restart does not wait for itself": (
        "two waves and a canary",
        "bad value, pass, class gains an object, pass, override, class points elsewhere",
    ),
    "a standby that was young at the restart does not fail the value by staying unready": (
        "pods that are never ready",
        "new value, pass, half a minute, pass, eleven minutes, pass",
    ),
    "a Secret that was restored after an edit may have had the object from before it": (
        "slow admission",
        "class points elsewhere, pass, bad value, Secret restored with its seals, pass",
    ),
    "a restart is not made again when both of its records are gone": (
        HALTED,
        "annotations rewound, journal lost in wave 1",
    ),
    "a crash on an object that was dropped is not blamed on the one that stays": (
        "driver 1.6, racing",
        "bad value, class gains an object, pass, pass, class points elsewhere, earlier value",
    ),
    "force waits for a reload that will end the doubt": (
        "files that are reread",
        "journal lost, new pod, eleven minutes, Secret deleted, class points elsewhere",
    ),
    "a restart does not vouch for a later edit of the class": (
        QUICK,
        "new pod, pass, class points elsewhere, pass, journal lost",
    ),
    "a mount did not make a Secret that we made": (
        QUICK_16,
        "half a minute, pass, bad value, Secret deleted, pass, journal lost",
    ),
    "a repair keeps its distance from our last restart without the journal": (
        QUICK,
        "new pod, pass, Secret deleted, journal rewound, pass, journal lost",
    ),
    "a repair keeps its distance though no journal says that it is one": (
        QUICK,
        "pass, journal lost, Secret restored, pass, journal rewound",
    ),
    "a pod that runs on the cure is no crash loop": (
        "two waves, Recreate",
        "bad value, pass, earlier value, new pod in wave 1, crash before write 6, journal lost, class gains an object",
    ),
    "a replaced value's failure is recorded though it had two ids": (
        "two waves, Recreate",
        "bad value, pass, half a minute, crash before write 8, earlier value, earlier value, bad value, "
        "journal rewound, new pod, pass, earlier value",
    ),
    "a file of a form that we never saw is not blamed on the present object": (
        "probes, a StatefulSet",
        "class points elsewhere, pass, half a minute, class points elsewhere, pass, Secret deleted, "
        "class gains an object, bad value, new pod in wave 1, Secret deleted, journal lost, class points elsewhere, "
        "pass, half a minute, pass, class gains an object, new value",
    ),
    "a repair waits while a pod crashes with the new value and a failed one": (
        "two waves, Recreate",
        "bad value, pass, Secret deleted, bad value, new pod in wave 1, crash before write 2",
    ),
    "our write of another object is no consent to a halted value": (
        HALTED,
        "class points elsewhere, crash before write 8, class gains an object, new pod, pass, Secret restored",
    ),
    "a reread takes its time after an edit that we never saw": (
        "files that are reread",
        "bad value, new pod in wave 1, class points elsewhere, journal lost, half a minute, pass, half a minute",
    ),
    "a pod that mounted another object shows no version to work": (
        EVICTED,
        "class points elsewhere, bad value, new value, pass, earlier value, new pod, class points elsewhere, new pod, "
        "Secret restored, new value",
    ),
    "the journal vouches for no optional read ahead of time": (
        QUICK,
        "new value, new reader, new value, class points elsewhere, crash before write 8, Secret deleted, bad value, "
        "class gains an object, half a minute, pass, half a minute, pass, new pod in wave 1, bad value, hand edit, "
        "class points elsewhere, crash before write 4, crash before write 7, pass, Secret deleted, half a minute, "
        "pass, new pod in wave 1, crash before write 5, new reader, Secret deleted",
    ),
    "a replaced value that a crashing pod held beside ours is not blamed": (
        "two waves, Recreate",
        "bad value, pass, new value, new pod in wave 1, bad value, pass, earlier value",
    ),
    "our restart shows that the driver's Secret is not the first": (
        QUICK_16,
        "new pod, new pod in wave 1, crash before write 9, earlier value, new pod in wave 1, new pod, journal lost, "
        "Secret deleted, driver sync",
    ),
    "a Secret that is made again may have had other bytes until that second": (
        QUICK_16,
        "new value, half a minute, pass, Secret restored, eleven minutes, pass, hand edit, new pod in wave 1, "
        "Secret deleted",
    ),
    "a value that failed beside another is tried once that one is dropped": (
        "two waves, Recreate",
        "bad value, class gains an object, journal lost, new pod, pass, hand edit, pass, new value, pass, "
        "class points elsewhere",
    ),
    "a pod mounted a form of the class that we never saw": (
        "probes, a StatefulSet",
        "class points elsewhere, pass, class gains an object, crash before write 3, class points elsewhere",
    ),
    "a pod that has yet to start mounted a form that we never saw": (
        "a replacement at risk",
        "other Secret deleted, class gains an object, new pod, image banned, journal lost, class points elsewhere",
    ),
    "a rescue heeds a halt that the journals have lost": (
        HALTED,
        "bad value, new pod, pass, journal lost, earlier value",
    ),
    "a repair heeds a halt that the journals have lost": (
        HALTED,
        "new value, pass, journal rewound, earlier value, Secret deleted",
    ),
    "a failure is recorded though its value has been replaced": (
        HALTED,
        "bad value, journal rewound, pass, Secret deleted, earlier value",
    ),
    "no wave waits for a finished rollout that only lacks proof": (
        HALTED,
        "new value, pass, new value, crash before write 4, earlier value, class gains an object, journal lost",
    ),
    "a dropped object's file is not blamed on its successor": (
        EVICTED,
        "bad value, new pod, bad value, class points elsewhere",
    ),
    "a dropped object's key is not blamed on its successor": (
        EVICTED,
        "bad value, pass, class points elsewhere, new pod in wave 1, new value",
    ),
    "a value that failed beside another is tried once that one is replaced": (
        EVICTED,
        "class gains an object, bad value, new pod in wave 1, eleven minutes, pass, earlier value",
    ),
    "a pod that the old template made since does not show that the workload was broken": (
        HALTED,
        "annotations lost, journal lost, new pod in wave 1",
    ),
    "a lost journal costs one restart if the value is too many versions back": (
        "pods that are never ready",
        "new value, pass, new value, earlier value, new value, crash before write 9, earlier value, "
        "crash before write 3, new value, eleven minutes, earlier value, pass, journal lost",
    ),
    "a pod that has had the value since its first time may be failing on it": (
        "two waves, Recreate",
        "class points elsewhere, bad value, pass, class points elsewhere, bad value, earlier value, "
        "annotations rewound, journal lost in wave 1",
    ),
    "a halt is named before a revert, though the Secret has the value": (
        "two waves and a canary",
        "bad value, pass, earlier value, journal lost in wave 1, crash before write 6, earlier value",
    ),
    "a workload that has recovered since our last look tries the next value": (
        "two waves, Recreate",
        "bad value, pass, half a minute, journal lost, annotations rewound, earlier value, pass, "
        "journal lost in wave 1, bad value",
    ),
    "an old pod that the value has reached does not show that the workload was broken": (
        HALTED,
        "new pod in wave 1, new pod in wave 1, journal lost, annotations lost, class gains an object",
    ),
    "a pod that recovers on a restored Secret ends no halt": (
        "slow starts and long drains",
        "hand edit, pass, bad value, half a minute, half a minute, crash before write 3, new reader, pass, "
        "half a minute, pass, Secret restored, eleven minutes",
    ),
    "no reader waits for old pods while their Secret is halted": (
        "pods that are never ready",
        "bad value, pass, new reader, pass, pass, half a minute, override, hand edit, eleven minutes, pass, "
        "journal rewound, Secret deleted",
    ),
    "a standby whose mount is older than the value was idle before it": (
        "pods that are never ready",
        "class points elsewhere, eleven minutes, journal lost, Secret deleted",
    ),
    "a Secret that has had its last rewrite says so, though old pods are about to go": (
        QUICK,
        "Secret restored, eleven minutes, pass, hand edit, pass, class gains an object, Secret restored, "
        "class gains an object, pass, class gains an object",
    ),
    "no run waits for old pods whose restart has stalled": (
        "pods that are never ready",
        "class points elsewhere, pass, backup, class gains an object, pass, class points elsewhere, eleven minutes, "
        "pass, Secret restored with its seals, class gains an object, class points elsewhere",
    ),
    "a workload whose restart was undone is reported for its failing pods": (
        "presumed pods",
        "class points elsewhere, pass, class gains an object, bad value, backup, pass, annotations rewound, "
        "class points elsewhere, journal lost, new pod, Secret deleted",
    ),
    "crashes from before a file was refreshed are not blamed on it after the longest back-off": (
        "files that are reread",
        "bad value, new pod in wave 1, earlier value, half a minute, eleven minutes, earlier value, driver sync, "
        "earlier value, eleven minutes",
    ),
    "a cluster that has lost its journal gets its halts back from the copies": (
        "pods that are never ready",
        "new value, crash before write 4, pass, bad value, pass, pass, pass, pass, new value, pass, earlier value, "
        "journal lost in wave 1",
    ),
    "a standby is not taken for hurt at a first look after a rollback": (
        "pods that are never ready",
        "journal lost in wave 1, bad value, eleven minutes, earlier value, new value, earlier value, same value",
    ),
    "a standby is counted once its neighbour serves on a value that was halted": (
        "pods that are never ready",
        "same value, eleven minutes, crash before write 8, forged ledger, journal lost, pass, new pod in wave 1, pass, "
        "new value",
    ),
    "a pod that fails by itself on a value under an earlier id leaves the count as it was": (
        "a second tenant, probes, the default gates",
        "bad value, new pod in wave 1, same value, crash before write 5, new pod in wave 1, Secret deleted",
    ),
    "so does one that fails by itself on a value that we missed": (
        "a second tenant, probes, the default gates",
        "bad value, new pod in wave 1, bad value, pass, new pod in wave 1, Secret deleted",
    ),
    "and one that fails by itself on a value that was held, and then replaced": (
        "a second tenant, probes, the default gates",
        "bad value, new pod in wave 1, pass, bad value, pass, new pod in wave 1, Secret deleted",
    ),
    "a ledger is imported at a cluster's first pass, though copies of halts came before it": (
        "pods that are never ready",
        "bad value, pass, journal lost, earlier value, earlier value, crash before write 9, bad value, forged ledger",
    ),
    "a pod that has a value from before a rollback is on trial, though the record of its restart is gone": (
        "two waves, Recreate",
        "bad value, pass, annotations lost, bad value, earlier value, journal rewound",
    ),
    "a halt in a later wave does not reach back": (
        "pods that are never ready",
        "Secret deleted, bad value, new pod, same value, pass, Secret deleted, new value, new pod in wave 1, pass, "
        "bad value",
    ),
    "a seal on one key says nothing for another": (
        QUICK_16,
        "hand edit, class gains an object, crash before write 4, half a minute, new reader",
    ),
    "a rollback to the value that a pod is failing on goes on with its trial": (
        "two waves, Recreate",
        "bad value, pass, Secret deleted, bad value, forged ledger, journal lost, pass, earlier value",
    ),
    "a pod that is replaced during a pass is judged by the next": (
        "slow admission",
        "bad value, pass, crash before write 2, pass, override, crash before write 5, Secret restored with its seals",
    ),
    "a failure that only the gate's look saw is kept, and comes back where only a seal shows a lost journal": (
        "two waves and a canary",
        "bad value, pass, same value, class points elsewhere, pass, journal lost in wave 1, annotations lost, "
        "new pod in wave 1",
    ),
    "a value is not blamed for one that came and went during its trial": (
        "files that are reread",
        "bad value, earlier value, pass, new reader, pass, earlier value, eleven minutes, earlier value",
    ),
    "a stale workload may restart again when every record of its restart is lost": (
        "pods that are never ready",
        "journal lost, bad value, backup, pass, new value, new pod in wave 1, new pod in wave 1, earlier value, pass, "
        "annotations lost, journal rewound",
    ),
    "nobody is told to restart a pod onto a halted value": (
        "two waves, halted",
        "earlier value, crash before write 3, earlier value",
    ),
    "a record from before the last restart does not hide the old pods that show how the workload served": (
        HALTED,
        "journal lost, backup, bad value, pass, annotations rewound, class points elsewhere, journal rewound, "
        "class points elsewhere, bad value",
    ),
    "a value that has come back gets a restart, though its first time took three": (
        "polling, skewed clocks",
        "new value, pass, hand edit that the driver overwrites, crash before write 8, "
        "hand edit that the driver overwrites, pass, earlier value, hand edit that the driver overwrites, "
        "journal rewound, earlier value",
    ),
    "pods from before a broken release do not show that it served, when our records are gone": (
        "a second tenant, probes, the default gates",
        "tenant's release crashes, new value, half a minute, pass, earlier value, earlier value, half a minute, pass, "
        "same value, crash before write 4, new pod in wave 1, pass, class gains an object, journal lost in wave 1, "
        "half a minute, annotations rewound",
    ),
    "a budget is waited for while a pod is ready again after its crashes": (
        "one budget across workloads",
        "image banned, image banned, node lost, bad value, eleven minutes, pass, backup, class points elsewhere, pass, "
        "new pod in wave 1, new pod, Secret restored with its seals, earlier value, pass, half a minute",
    ),
    "a dropped key's seal that went with an earlier Secret was not broken": (
        "first install",
        "class gains an object, pass, backup, class gains an object, Secret deleted, Secret restored, "
        "crash before write 4, pass, class gains an object",
    ),
    "an old journal's count does not outlast a release that was followed by our restart": (
        "a second tenant, probes, the default gates",
        "new value, half a minute, tenant's release crashes, pass, eleven minutes, pass, journal rewound, same value, "
        "annotations rewound",
    ),
    "a pod that fails on a value which has since been replaced does not show that its workload was broken": (
        "pods that are never ready",
        "bad value, new pod in wave 1, new value, pass, crash before write 9, crash before write 9, earlier value, "
        "annotations rewound, crash before write 7, journal lost in wave 1",
    ),
    "a mapping that has come back gets a restart, though its first time took three": (
        "a second tenant, probes, the default gates",
        "bad value, class points elsewhere, pass, class points elsewhere, pass, class points elsewhere, pass, "
        "journal rewound, crash before write 4, forged ledger, pass, class gains an object, new pod, pass, "
        "class points elsewhere",
    ),
    "the old pods of a halted workload do not keep back the retry that would lift the halt": (
        "first install",
        "class gains an object, pass, annotations rewound, journal rewound, bad value, pass, eleven minutes, pass, "
        "override, pass, pass, new value, class points elsewhere, class gains an object, pass, "
        "Secret restored with its seals",
    ),
    "a workload that may have been broken by a value does not count as broken when that value comes back": (
        HALTED,
        "class points elsewhere, annotations lost, new pod in wave 1, journal lost, earlier value, forged ledger, "
        "pass, earlier value, class points elsewhere",
    ),
    "our own stamp for another mapping is not taken for a revert when the first mapping comes back": (
        "driver 1.6, racing",
        "class points elsewhere, pass, Secret restored, driver sync, pass, class gains an object, "
        "crash before write 4, hand edit that the driver overwrites, crash before write 6, annotations rewound, "
        "class points elsewhere",
    ),
    "a pod that has crashed since a value's first time keeps that value out of a missing Secret": (
        "two waves and a canary",
        "bad value, new pod in wave 1, pass, half a minute, earlier value, pass, annotations rewound, Secret deleted, "
        "journal rewound, earlier value",
    ),
    "a run does not wait for a rollout that hangs on a Secret which the gate holds": (
        "pods that are never ready",
        "class points elsewhere, bad value, pass, Secret deleted, new value, new pod in wave 1, class gains an object",
    ),
    "one crash before a file was reread is not blamed on its new value": (
        "files that are reread",
        "hand edit that the driver overwrites, new pod in wave 1, eleven minutes, pass, new pod, half a minute, "
        "bad value, driver sync, Secret restored, pass, same value, earlier value, Secret restored, bad value, "
        "new pod in wave 1, new value, class gains an object",
    ),
    "a broken release during a bad value's trial halts no later value": (
        "a second tenant, probes, the default gates",
        "bad value, class points elsewhere, class gains an object, class gains an object, pass, pass, "
        "tenant's release crashes, new value",
    ),
}


@pytest.mark.parametrize("case", HISTORIES)
def test_the_promises_hold(case):
    start, history = HISTORIES[case]

    assert replay(start, history.split(", ")) == ""
