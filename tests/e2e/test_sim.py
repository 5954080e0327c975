"""`hicain sim` as a command: its reports, its endings and the example labs."""
import html.parser
import signal

import pytest

from harness.jobs import BIN, LABS, Job, hicain

UNFINISHED = 2
MARKED_INCAST = """
leaf_spine: {leaves: 2, spines: 2, nodes_per_leaf: 3}
pfc: [3]
ecn: true
ports: {node2: {faults: {drop: 0.1%}}}
traffic:
  - {name: "<script>alert(1)</script>", pattern: incast, to: node1, duration: 2ms}
  - {pattern: all-to-all, size: 100KB, priority: 1}
"""


@pytest.fixture
def lab_file(tmp_path):
    def write(text, name="lab.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name
    return write


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_seed_gives_the_same_bytes_and_another_seed_another_run(lab_file, tmp_path):
    lab, page = lab_file(MARKED_INCAST), tmp_path / "page.html"

    def reports(seed):
        table = hicain("sim", lab, "--seed", seed, "--html", page)
        assert "million a second" in table.stderr
        return table.stdout, page.read_bytes(), hicain("sim", lab, "--seed", seed, "--json").stdout

    assert reports(7) == reports(7)
    first, second = (hicain("sim", lab, "--seed", seed, "--json").json() for seed in (7, 8))
    assert first["totals"] != second["totals"]


def test_the_page_stands_alone_and_names_stay_text(lab_file, tmp_path):
    hicain("sim", lab_file(MARKED_INCAST, "<img src=x>.yaml"), "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert {"<script>alert(1)</script>", "<img src=x>.yaml", "Deepest queues "} <= set(page.texts)
    assert page.tags.count("svg") >= 5 and "polyline" in page.tags
    assert not {"script", "img", "link"} & set(page.tags) and not {"src", "href"} & page.attributes


def test_long_tables_are_cut_unless_all_rows_are_asked_for(lab_file):
    lab = lab_file("nodes: 8\ntraffic: [{pattern: all-to-all, size: 10KB}]")
    cut, whole = hicain("sim", lab, "-q"), hicain("sim", lab, "--all")
    assert "the 20 slowest of 56" in cut.stdout and cut.stdout.count(" complete ") == 20 and not cut.stderr
    assert whole.stdout.count(" complete ") == 56


def test_a_long_run_shows_progress_and_an_interrupt_gives_its_report(lab_file):
    lab = lab_file("traffic: [{from: node1, to: node2, duration: 60s}]")
    with Job([BIN / "hicain", "sim", lab, "--json"]) as job:
        job.wait_for("million hops").signal(signal.SIGINT).wait(check=False)
        assert job.status == 128 + signal.SIGINT
        assert job.json()["outcome"] == "interrupted" and job.json()["flows"][0]["gbps"] > 90


def test_mistakes_are_refused_before_the_run_and_lose_no_file(lab_file, tmp_path):
    text = "traffic: [{from: node1, to: node2, duration: 60s}]"
    lab, page = lab_file(text), lab_file("an earlier page", "page.html")
    for words, cause in [([lab, "--html", lab], "the lab file itself"),
                         ([lab, "--html", tmp_path / "absent/page.html"], "No such file"),
                         ([lab, "--rate", "fast"], "--rate"),
                         ([lab, "--watchdog", "5"], "--watchdog"),
                         ([lab, "--nodes", "1", "--html", page], "lab.yaml:1"),
                         ([LABS / "infiniband.yaml"], "no traffic")]:
        job = hicain("sim", *words, check=False)
        assert job.status == 1 and not job.stdout and cause in job.stderr, job
    assert lab.read_text() == text and page.read_text() == "an earlier page"


def test_a_deadlock_ends_by_itself_and_is_named():
    job = hicain("sim", LABS / "pfc-deadlock.yaml", "--json", check=False)
    report = job.json()
    assert job.status == UNFINISHED and report["outcome"] == "deadlock"
    assert [port.split(":")[0] for port in report["deadlock"]] == [f"switch{n}" for n in range(1, 6)]
    assert {flow["state"] for flow in report["flows"]} == {"unfinished"} and report["totals"]["drops"] == 0


def test_the_watchdog_breaks_the_deadlock_and_infiniband_has_none():
    report = hicain("sim", LABS / "pfc-deadlock.yaml", "--json", "--watchdog", "2ms").json()
    assert {flow["bytes"] for flow in report["flows"]} == {50_000_000}
    assert report["totals"]["watchdog_trips"] > 0
    assert {reason for port in report["ports"] for reason in port["drops_by_reason"]} == {"watchdog"}
    assert hicain("sim", LABS / "pfc-deadlock.yaml", "--json", "--link", "ib").json()["totals"]["drops"] == 0


@pytest.mark.parametrize("link", ["ethernet", "infiniband"])
@pytest.mark.parametrize("rate, nodes",
                         [(100, 72), (400, 16), pytest.param(400, 1024, marks=pytest.mark.slow)])
def test_the_fat_tree_runs_its_all_reduce(link, rate, nodes):
    options = ["--link", link, "--rate", f"{rate}G", "--nodes", nodes]
    report = hicain("sim", LABS / "fat-tree.yaml", "--json", *options, timeout=600).json()
    each = 2 * (nodes - 1) * -(-(16 << 20) // nodes)
    assert [flow["bytes"] for flow in report["flows"]] == [each] * nodes
    assert report["traffic"][0]["completion_time_ns"] > 8 * each / rate
    assert report["totals"]["drops"] == report["totals"]["retransmissions"] == 0
