"""rdma-core's own Python suite, whose tests talk to themselves through one adapter."""
import fnmatch
import re

import pytest

from harness import PROJECT
from pyverbs_suite import run_suite
from verbs_cases import counters, growth

LEAST_PASSES = 130


def documented_skips():
    """Maps each pattern of test names in the manual to the number of tests that it stands for."""
    rows = re.findall(r"\| `(test_\S+)` \| (\d+) \|", (PROJECT / "docs/supported.md").read_text())
    return {pattern: int(count) for pattern, count in rows}


@pytest.mark.parametrize("link", ["roce", pytest.param("infiniband", marks=pytest.mark.slow)])
def test_rdma_core_suite(linked_lab, link):
    lab = linked_lab
    before = counters(lab.node1)
    results = run_suite(lab)
    assert len(results["passed"]) >= LEAST_PASSES
    assert growth(lab.node1, before)["rx_atomic_requests"] > 0

    skipped, documented = results["skipped"], documented_skips()
    if link == "infiniband":
        documented["test_addr.AHTest.test_create_ah_roce"] = 1
    assert {name: reason for name, reason in skipped.items()
            if not any(fnmatch.fnmatch(name, pattern) for pattern in documented)} == {}
    assert {pattern: len(fnmatch.filter(skipped, pattern)) for pattern in documented} == documented
