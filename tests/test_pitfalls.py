"""docs/pitfalls.md and the tests name the same rules."""

import re

from cases import ROOT


def test_each_rule_has_a_test():
    rules = re.findall(r"(?m)^\| (\d+[a-z]?) \|", (ROOT / "docs" / "pitfalls.md").read_text())
    tests = [*ROOT.glob("tests/**/test_*.py"), *ROOT.glob("filecheck_tests/*/*.mlir")]
    tested = {rule for path in tests for rule in re.findall(r"Pitfall (\d+[a-z]?)\.", path.read_text())}
    assert rules and tested == set(rules)
