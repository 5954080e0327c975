"""Reads the commands and their output from the `console` blocks of a page of the manual."""
import dataclasses
import re

from harness.jobs import PROJECT

SECTION = re.compile(r"^## (.+)$", re.MULTILINE)
BLOCK = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
PROMPT = re.compile(r"^(\w+)([$#]) (.+)$", re.MULTILINE)


@dataclasses.dataclass
class Command:
    terminal: str
    in_guest: bool
    text: str
    output: list[str]  # Some of the lines that it prints, in order. "..." stands for anything.

    @property
    def program(self):
        return self.text.split()[0]

    def first_missing_line(self, output):
        lines = (" ".join(line.split()) for line in output.splitlines())
        for wanted in self.output:
            pattern = re.escape(" ".join(wanted.split())).replace(re.escape("..."), ".*")
            if not any(re.fullmatch(pattern, line) for line in lines):
                return wanted
        return None

    def check(self, output):
        __tracebackhide__ = True
        if missing := self.first_missing_line(output):
            raise AssertionError(f"`{self.text}` did not print {missing!r}:\n{output[-6000:]}")


def read_sections(page, replacements):
    """Maps each heading to the commands under it."""
    text = (PROJECT / page).read_text()
    for old, new in replacements.items():
        text = text.replace(old, new)
    parts = SECTION.split(text)[1:]
    return {title: commands_in(body) for title, body in zip(parts[::2], parts[1::2])}


def commands_in(section):
    parts = PROMPT.split("".join(BLOCK.findall(section)))[1:]
    return [Command(terminal, sign == "#", text, output.strip().splitlines())
            for terminal, sign, text, output in zip(*(parts[start::4] for start in range(4)))]
