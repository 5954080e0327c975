"""Reads captures with tshark, which knows the wire formats independently of us."""
from harness.jobs import Job


def tshark(capture, display_filter, *fields, options=()):
    """Returns a tuple of the fields for each frame that the filter lets through."""
    options = [*options, *(word for field in fields for word in ("-e", field))]
    job = Job(["tshark", "-n", "-r", capture, "-Y", display_filter, "-T", "fields", *options]).wait()
    return [tuple(line.split("\t")) for line in job.stdout.splitlines()]
