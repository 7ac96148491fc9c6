from conjucheck.results.finding import Finding


def test_a_record_holds_the_fields_that_apply_under_the_documented_keys():
    finding = Finding("mu", "parameter", "mu: loc is 0, should be 1", quantity="loc", found=0.0, right=1.0)
    assert finding.record() == {
        "variable": "mu",
        "kind": "parameter",
        "text": "mu: loc is 0, should be 1",
        "parameter": "loc",
        "claimed": 0.0,
        "right": 1.0,
    }
