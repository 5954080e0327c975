"""Every perftest program, over each transport and with each option that it offers, on both link layers."""
import pytest

from harness.traffic import MTU, perftest

TRANSPORTS = {"send": ["RC", "UC", "UD", "XRC"], "write": ["RC", "UC", "XRC"], "read": ["RC", "XRC"],
              "atomic": ["RC", "XRC"]}
OPTIONS = ["", "-a", "-b", "-e", "-R", "-q 64", "--use-srq", "--write_with_imm", "-A CMP_AND_SWAP"]
# Between them, these have every program, transport and option of the matrix.
QUICK = {"ib_send_bw -c UD -a", "ib_send_bw -c UD --use-srq", "ib_send_lat -c UC -e",
         "ib_write_bw -c RC -q 64", "ib_write_lat -c RC --write_with_imm",
         "ib_read_bw -c XRC -b", "ib_read_lat -c RC -R",
         "ib_atomic_bw -c RC -A CMP_AND_SWAP", "ib_atomic_lat -c XRC"}
QUICK_ON = {"roce": QUICK,
            "infiniband": {"ib_send_bw -c UD -a", "ib_read_bw -c XRC -b", "ib_read_lat -c RC -R"}}


def offered(verb, measure, transport, option):
    """What perftest itself accepts, on any device."""
    return {"-a": verb != "atomic",
            "-b": measure == "bw",
            "-e": verb != "write",
            "-R": transport in ("RC", "UD"),
            "-q 64": measure == "bw",
            "--use-srq": verb == "send",
            "--write_with_imm": verb == "write",
            "-A CMP_AND_SWAP": verb == "atomic"}.get(option, True)


def matrix(link):
    for verb, transports in TRANSPORTS.items():
        for measure in "bw", "lat":
            for transport in transports:
                for option in OPTIONS:
                    program = f"ib_{verb}_{measure}"
                    name = f"{program} -c {transport} {option}".strip()
                    if offered(verb, measure, transport, option):
                        yield pytest.param(link, program, transport, option, id=f"{link} {name}",
                                           marks=[] if name in QUICK_ON[link] else pytest.mark.slow)


def message_sizes(program, transport, option):
    longest = MTU if transport == "UD" else 8 << 20
    if option == "-a":
        return [1 << power for power in range(1, longest.bit_length())]
    if "atomic" in program:
        return [8]
    return [2] if program.endswith("_lat") else [min(longest, 65536)]


@pytest.mark.parametrize("link, program, transport, option", [*matrix("roce"), *matrix("infiniband")])
def test_perftest(linked_lab, link, program, transport, option):
    # perftest's SRQ is as deep as there are iterations, and must have a receive for each queue pair.
    iterations = {"-a": 10, "-q 64": 64 if transport == "XRC" else 10}.get(option, 200)
    perftest(linked_lab, program, f"-c {transport} {option}", message_sizes(program, transport, option),
             iterations, queue_pairs=64 if option == "-q 64" else 1, by_gid=link == "roce")
