import pytest

from kubemolt.engine.replica_sets import has_own_status


@pytest.mark.parametrize(("observed", "is_own"), [(None, False), (1, True), (2, False)])
def test_the_status_of_a_deleted_namesake_is_no_evidence(observed, is_own):
    assert has_own_status({"metadata": {"generation": 1}, "status": {"observedGeneration": observed}}) == is_own
