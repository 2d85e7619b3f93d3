import pytest
from hypothesis import settings

pytest.register_assert_rewrite("harness")
settings.register_profile("seeded", derandomize=True, max_examples=200, deadline=None, database=None)
settings.load_profile("seeded")
