"""`kubemolt migrate -f` creates bindings, StorageClasses, ConfigMaps and Secrets again, and loses none."""

import json
import re
import stat
from pathlib import Path

from harness.manifests import claim_template
from harness.proxy import KILL, Trap, proxying
from harness.releases import PASSWORD
from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.api import resources


def sealed(kind, value, **more):
    content = "stringData" if kind == "Secret" else "data"
    return {
        "apiVersion": "v1",
        "kind": kind,
        "metadata": {"name": "web"},
        "immutable": True,
        content: {"key": value},
    } | more


def binding(role):
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
    content = {"metadata": {"name": "own"}, "roleRef": reference, "subjects": [{"kind": "User", "name": "owner"}]}
    return resources.ROLE_BINDINGS.type_meta | content


def backups(output):
    return [Path(each) for each in re.findall(r"The backup of .* is (\S+)", output)]


def test_each_is_recreated_with_a_private_backup_and_the_deploy_then_passes(plain):
    def objects(value):
        storage = resources.STORAGE_CLASSES.type_meta | {
            "metadata": {"name": plain.name},
            "provisioner": f"example.com/{value}",
        }
        return [sealed("ConfigMap", value), sealed("Secret", PASSWORD + value), storage]

    plain.apply(*objects("a"))
    claim = resources.CLAIMS.type_meta | claim_template("fast")
    plain.apply(obj.with_metadata(claim, ownerReferences=[obj.controller_reference(plain.get("ConfigMap"))]))
    plain.kubectl("label", "secret", "web", "added=later")
    output = plain.molt("migrate", "--yes", objects=objects("b"))
    assert PASSWORD not in output and len(backups(output)) == 3
    assert {stat.S_IMODE(each.stat().st_mode) for each in backups(output)} == {0o600}
    assert json.loads(backups(output)[0].read_text())["data"] == {"key": "a"}
    assert plain.get("ConfigMap")["data"] == {"key": "b"} and obj.labels(plain.get("Secret")) == {"added": "later"}
    assert not obj.is_deleting(plain.get("PersistentVolumeClaim", "data"))
    plain.apply(*objects("b"))


def test_nothing_is_deleted_unless_everything_can_be_migrated(plain):
    claim = resources.CLAIMS.type_meta | claim_template("fast")
    plain.apply(sealed("ConfigMap", "a"), sealed("Secret", "a"), claim)
    before = obj.uid(plain.get("ConfigMap")), obj.uid(plain.get("Secret"))
    invalid = sealed("Secret", "b", type="kubernetes.io/tls")
    output = plain.molt(
        "migrate",
        "--yes",
        objects=[sealed("ConfigMap", "b"), invalid, obj.with_spec(claim, storageClassName="slow")],
        code=1,
    )
    assert "Do not delete it" in output and "tls.crt" in output and "Nothing was changed" in output
    assert (obj.uid(plain.get("ConfigMap")), obj.uid(plain.get("Secret"))) == before


def test_a_caller_can_recreate_the_binding_that_gives_them_their_rights(plain):
    plain.apply(binding("cluster-admin"))
    plain.molt("migrate", "--yes", "--as=owner", objects=[binding("admin")])
    assert [(obj.name(each), each["roleRef"]["name"]) for each in plain.find("RoleBinding")] == [("own", "admin")]


def test_a_refused_creation_is_restored_and_a_killed_run_is_finished(plain):
    proxy = plain.cleanup.enter_context(proxying(plain))
    through = f"--kubeconfig={plain.sandbox.write_kubeconfig(plain.name, plain.sandbox.token, proxy.url)}"
    plain.apply(sealed("ConfigMap", "a"))

    proxy.traps[plain.name] = Trap(lambda method, *_: method == "POST", 403)
    assert "is restored" in plain.molt("migrate", "--yes", through, objects=[sealed("ConfigMap", "b")], code=1)
    assert plain.get("ConfigMap")["data"] == {"key": "a"}

    trap = proxy.traps[plain.name] = Trap(lambda method, *_: method == "DELETE", KILL)
    with plain.molting("migrate", "--yes", through, objects=[sealed("ConfigMap", "b")]) as process:
        eventually(lambda: trap.sprung.is_set() and plain.get("ConfigMap") is None)
        process.kill()
    proxy.traps.clear()
    assert "was begun and has not ended" in plain.molt("migrate", "--yes", through, objects=[sealed("ConfigMap", "b")])
    assert plain.get("ConfigMap")["data"] == {"key": "b"}
