from kubemolt.planning import ownership


def entry(manager, **spec):
    return {"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": {f"f:{k}": v for k, v in spec.items()}}}


def labels(*keys):
    return {"f:metadata": {"f:labels": {f"f:{key}": {} for key in keys}}}


def test_a_graft_moves_one_subtree_and_drops_an_emptied_manager():
    before = [entry("old", selector={}), entry("scaler", replicas={})]
    wanted = [entry("new", selector={}, paused={})]
    assert ownership.graft(before, wanted, ownership.SELECTOR) == [
        entry("scaler", replicas={}),
        entry("new", selector={}),
    ]


def test_restoring_removes_kubemolt_and_keeps_what_others_claimed_since():
    live = {"metadata": {"managedFields": [entry("kubemolt", selector={}), entry("helm", paused={})]}}
    assert ownership.restoring(live, [entry("helm", selector={})]) == [entry("helm", selector={}, paused={})]


def test_new_labels_go_to_the_selectors_owner():
    before = [entry("helm", selector={}, template=labels("app")), entry("mesh", template=labels("inject"))]
    after = ownership.following_selector(before, {"app": "x", "inject": "x"}, {"name": "x", "inject": "x"})
    assert after == [entry("helm", selector={}, template=labels("name")), entry("mesh", template=labels("inject"))]
