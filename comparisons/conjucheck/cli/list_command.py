"""`conjucheck list`"""

from argparse import ArgumentParser, Namespace

from conjucheck.catalogue import FAMILIES, PROBLEMS
from conjucheck.cli.output import print_json, say
from conjucheck.penalties.table import EQUIVALENCES


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none of its own."""


def execute(arguments: Namespace) -> int:
    sections = {
        "problems": {
            name: f"{p.about} ({', '.join(filter(None, [p.family, *p.tags]))})"
            for name, p in PROBLEMS.items()
        },
        "families": {name: family.about for name, family in FAMILIES.items()},
        "equivalences": {name: row.about for name, row in EQUIVALENCES.items()},
    }
    if arguments.json:
        print_json({title: list(lines) for title, lines in sections.items()})
        return 0
    width = max(len(name) for lines in sections.values() for name in lines)
    for title, lines in sections.items():
        say(f"{title.capitalize()}:")
        for name, about in lines.items():
            say(f"  {name:<{width}}  {about}")
    return 0
