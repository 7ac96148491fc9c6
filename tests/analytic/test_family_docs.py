import inspect
import re
from pathlib import Path

from conjucheck.catalogue import FAMILIES
from tests.analytic.examples import EXAMPLES

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ("families.md", "non-conjugate.md", "exponential-family.md", "layered.md")


def test_every_family_is_documented():
    text = "".join((DOCS / page).read_text(encoding="utf-8") for page in PAGES)
    assert [name for name in FAMILIES if not re.search(rf"`{name}\b", text)] == []


def test_the_tables_give_the_real_arguments():
    rows = dict(
        re.findall(r"^\| `(\w+_\w+)\((.*?)\)`", (DOCS / PAGES[0]).read_text(encoding="utf-8"), re.MULTILINE)
    )
    assert {example.name for example in EXAMPLES} <= set(rows) <= set(FAMILIES)
    for name, arguments in rows.items():
        real = inspect.signature(FAMILIES[name].closed_form).parameters.values()
        assert arguments == ", ".join(
            p.name if p.default is p.empty else f"{p.name}={p.default:g}" for p in real
        )
