import pytest
from hypothesis import settings

pytest.register_assert_rewrite("harness")
settings.register_profile("seeded", derandomize=True, max_examples=200, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", [])
    if injected := sum(dict(report.user_properties).get("faults", 0) for report in reports):
        terminalreporter.write_line(f"{injected} faults and races were injected and survived")
