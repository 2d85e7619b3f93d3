import os

import pytest
from hypothesis import settings

# These start first, so that no worker is left alone with one at the end.
SLOWEST = ("test_faults", "test_running", "test_without_operator", "test_demo")
# The control plane, kubectl and Helm spend much of their time collecting garbage.
os.environ.update(GOGC="400", GOMEMLIMIT="1GiB")

pytest.register_assert_rewrite("harness")
settings.register_profile("seeded", derandomize=True, max_examples=200, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in SLOWEST)


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", [])
    if injected := sum(dict(report.user_properties).get("faults", 0) for report in reports):
        terminalreporter.write_line(f"{injected} faults and races were injected and survived")
