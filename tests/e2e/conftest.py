"""The fixtures of the end-to-end tests. harness/lab.py has what a test can do with a lab."""
import re

import pytest

from harness.jobs import BUILD
from harness.pool import Pool

FAILED = pytest.StashKey[bool]()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    if (yield).get_result().failed:
        item.stash[FAILED] = True


@pytest.fixture(scope="session")
def kernel_option(pytestconfig):
    """The words that pass --kernel on to a command of ours."""
    kernel = pytestconfig.getoption("--kernel")
    return ["--kernel", kernel] if kernel else []


@pytest.fixture(scope="session")
def _session_pool(pytestconfig, tmp_path_factory):
    pool = Pool(lambda: tmp_path_factory.mktemp("lab"), pytestconfig.getoption("--kernel"))
    yield pool
    pool.close()


@pytest.fixture
def _pool(_session_pool, request):
    yield _session_pool
    log_folder = BUILD / "test-logs" / re.sub(r"[^\w.-]+", "_", request.node.name)[:100]
    if trouble := _session_pool.take_back(request.node.stash.get(FAILED, False), log_folder):
        pytest.fail("a guest's kernel complained:\n" + "\n".join(trouble), pytrace=False)


@pytest.fixture
def lab(_pool):
    """Two nodes that all tests share. A test that leaves addresses, links or faults changed costs a boot."""
    return _pool.shared()


@pytest.fixture
def infiniband_lab(_pool):
    """Shared like `lab`, but on InfiniBand with the built-in manager. The addresses are on ib0."""
    return _pool.shared(link="infiniband")


@pytest.fixture
def linked_lab(request, link):
    """`lab` or `infiniband_lab`, for a test whose parameter `link` is "roce" or "infiniband"."""
    return request.getfixturevalue({"roce": "lab", "infiniband": "infiniband_lab"}[link])


@pytest.fixture
def foreign_lab(_pool):
    """Shared like `lab`, but node2 has virtio-net and Soft-RoCE."""
    return _pool.shared(foreign=2)


@pytest.fixture
def shared_lab(_pool):
    """shared_lab(nodes=3) gives the lab that the tests with those options of `hicain up` share."""
    return _pool.shared


@pytest.fixture
def new_lab(_pool):
    """new_lab(nodes=3, foreign=3, memory="2G") or new_lab(file=...) starts a lab for this test alone."""
    return _pool.private


TIERS = ["plain", "isolated"]
LINKS = ["roce", "infiniband"]


@pytest.fixture
def host_labs(_pool):
    """host_labs(tier="plain", link="roce") gives the host lab that tests with those options share.

    An ordinary user starts it, who may make user namespaces only for the isolated tier. With
    `rdma_core="conda"` its programs have conda-forge's libraries and tools. Other options are as for
    `new_lab`, and a lab file or `foreign` may add VMs.
    """
    return lambda tier="plain", link="roce", **options: _pool.shared(
        tier=tier, link=None if link == "roce" else link, **options)


@pytest.fixture
def new_host_lab(_pool):
    """As `host_labs`, but for this test alone."""
    return lambda tier="plain", **options: _pool.private(tier=tier, **options)


@pytest.fixture(params=[(tier, link) for tier in TIERS for link in LINKS], ids="-".join)
def host_lab(request, host_labs):
    """Two shared host nodes, in each tier and on each link layer: see `lab.tier` and `lab.link`."""
    return host_labs(*request.param)


@pytest.fixture
def ordinary_user(_pool):
    """ordinary_user("plain") gives the words that run a command as the user of such labs."""
    return lambda tier: _pool.user(tier).prefix
