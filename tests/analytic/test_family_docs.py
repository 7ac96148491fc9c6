from pathlib import Path

from conjucheck.catalogue import FAMILIES

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manual_leads_to_every_family():
    pages = ("choose-a-family.md", "exponential-family.md")
    text = "".join((DOCS / page).read_text(encoding="utf-8") for page in pages)
    assert [name for name in FAMILIES if f"`{name}`" not in text] == []
