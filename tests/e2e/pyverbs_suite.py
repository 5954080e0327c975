"""Runs rdma-core's own Python suite, whose tests talk to themselves through one adapter."""
import json


def run_suite(lab):
    """None may fail. Maps each outcome to its tests' names, and those to their details."""
    __tracebackhide__ = True
    job = lab.node1.run([lab.install("run_pyverbs.py")], timeout=1800)
    results = {"passed": {}, "skipped": {}, "failed": {}}
    for result in map(json.loads, job.stdout.splitlines()):
        results[result["outcome"]][result["name"]] = result["detail"]
    print({outcome: len(tests) for outcome, tests in results.items()})
    assert not results["failed"], "\n".join(f"{name}\n{detail}" for name, detail in results["failed"].items())
    return results
