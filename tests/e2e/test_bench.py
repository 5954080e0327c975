"""`hicain bench` runs and reports consistent figures. How large they are is no business of a test."""
import pytest

from harness import hicain
from harness.lab import IMAGE_PATIENCE

FIRST_ROWS = ["write_bw", "read_bw", "send_bw", "send_lat", "message_rate"]


def bench(*words):
    return hicain("bench", "--kind", "vm", "--repeats", "1", *words, timeout=IMAGE_PATIENCE)


def check_row(row):
    assert row["hicain"] > 0 and row["peer"] > 0 and row["peer_name"] == "rxe", row
    ratio = row["peer"] / row["hicain"] if row["unit"] == "µs" else row["hicain"] / row["peer"]
    assert row["ratio"] == pytest.approx(ratio)


def test_chosen_rows_are_measured_beside_soft_roce(kernel_option):
    latency, rate = bench("--json", "--only", "message_rate,send_lat", *kernel_option).json()
    assert (latency["name"], rate["name"]) == ("send_lat", "message_rate")
    check_row(latency)
    check_row(rate)
    for side in "hicain", "peer":
        assert latency[f"{side}_p99"] >= latency[side] and latency[f"{side}_mean"] > 0


@pytest.mark.slow
def test_every_row_is_measured(kernel_option):
    rows = bench("--json", "--all", *kernel_option).json()
    assert [row["name"] for row in rows[:5]] == FIRST_ROWS
    for row in rows:
        if row["name"] in FIRST_ROWS or row["peer"]:
            check_row(row)
        assert row["hicain"] > 0
    assert rows[-1]["share_of_write_bw"] == pytest.approx(rows[-1]["hicain"] / rows[0]["hicain"])


def test_an_unknown_row_is_refused_before_a_lab_starts():
    job = hicain("bench", "--only", "warp", check=False)
    assert job.status == 1 and "write_bw" in job.stderr and "Starting" not in job.stderr
