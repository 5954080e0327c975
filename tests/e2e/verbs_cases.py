"""Runs the cases of guest/verbs_case.c, and reads what the adapter counted meanwhile."""
SOURCES = ("verbs_case.c", "verbs_errors.c", "verbs_resources.c", "verbs_transfers.c")
PORT = "/sys/class/infiniband/hicain_ib0/ports/1"


def case_command(lab, name, **environment):
    return ["env", *(f"{key}={value}" for key, value in environment.items()), lab.install(*SOURCES), name]


def run_case(lab, name, **options):
    """node1 is the server and node2 the client. The options are those of Lab.pair."""
    __tracebackhide__ = True
    return lab.pair(case_command(lab, name), **options)


def read_files(node, pattern):
    """Maps the names of the port's readable sysfs files to their contents."""
    lines = node.run(f"grep -sH . {PORT}/{pattern}", check=False).stdout.splitlines()
    return dict(line.rpartition("/")[2].split(":", 1) for line in lines)


def counters(node):
    return {name: int(value) for name, value in read_files(node, "*counters/*").items() if value.isdigit()}


def growth(node, before):
    return {name: value - before[name] for name, value in counters(node).items()}
