"""A namespace of the sandbox, driven with the real kubectl and Helm."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.trace import Trace
from harness.waiting import eventually
from kubemolt import kinds
from kubemolt.api import names, plan, resources
from kubemolt.api import objects as obj
from kubemolt.cluster.client import missing_is_fine

KUBEMOLT = Path(sys.executable).with_name("kubemolt")
REPLICAS = ("replicas", "updatedReplicas", "availableReplicas")
COUNTS = {"DaemonSet": ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")}
APPLIED = ("Deployment", "Rollout", "StatefulSet", "DaemonSet", "Job", "Service", "PersistentVolumeClaim")
CHILDREN = ("ReplicaSet", "ControllerRevision", "Pod", "EndpointSlice")


def as_documents(objects):
    return "\n".join(map(json.dumps, objects))


async def _label(cluster, namespace, mode):
    async with missing_is_fine():
        await cluster.patch(namespace, {"metadata": {"labels": {names.MODE: mode}}})


class Namespace:
    def __init__(self, sandbox, observer, name):
        self.sandbox, self.observer, self.name = sandbox, observer, name
        self.cleanup = ExitStack()
        self.traces = []
        self.is_closed = False

    def run(self, *command, stdin=None, ok=True):
        result = subprocess.run(command, input=stdin, env=self.sandbox.environment, capture_output=True, text=True)
        if ok is not None:
            assert (result.returncode == 0) == ok, result.stdout + result.stderr
        return result

    def kubectl(self, *arguments, objects=(), ok=True):
        files = ("-f", "-") if objects else ()
        return self.run(
            self.sandbox.binaries.kubectl, "-n", self.name, *arguments, *files, stdin=as_documents(objects), ok=ok
        )

    def apply(self, *objects, flags=(), ok=True):
        # Parsing the API's schema is most of kubectl's time. Only plans are written wrongly on purpose.
        is_checked = any(each["kind"] == "MigrationPlan" for each in objects)
        quick = () if is_checked else ("--validate=false", "--openapi-patch=false")
        return self.kubectl("apply", *quick, *flags, objects=objects, ok=ok)

    def patch(self, kind, name, changes, *flags, ok=True):
        return self.kubectl("patch", kind, name, "--type=merge", "-p", json.dumps(changes), *flags, ok=ok)

    def molt(self, *arguments, objects=(), stdin=None, code=0):
        """Run the command line, and return all that it printed."""
        files = ("-f", "-") if objects else ()
        result = self.run(KUBEMOLT, *arguments, "-n", self.name, *files, stdin=stdin or as_documents(objects), ok=None)
        assert result.returncode == code and "Traceback" not in result.stderr, result.stdout + result.stderr
        return result.stdout if "-ojson" in arguments and code != 2 else result.stdout + result.stderr

    @contextmanager
    def molting(self, *arguments, objects=()):
        """The command line in the background."""
        file = self.sandbox.folder / f"{self.name}.json"
        file.write_text(as_documents(objects))
        # A shell starts a background job with Ctrl-C ignored, and children inherit that.
        command = ["env", "--default-signal=INT", KUBEMOLT, *arguments, "-n", self.name, *("-f", file) * bool(objects)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, env=self.sandbox.environment, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def helm(self, major, *arguments, ok=True):
        return self.run(getattr(self.sandbox.binaries, f"helm{major}"), "-n", self.name, *arguments, ok=ok)

    def release(self, major, *objects, crds=(), name="shop", flags=(), ok=True):
        chart = self.sandbox.folder / "charts" / self.name
        for folder, content in (("templates", objects), ("crds", crds)):
            (chart / folder).mkdir(parents=True, exist_ok=True)
            (chart / folder / "all.yaml").unlink(missing_ok=True)
            if content:
                (chart / folder / "all.yaml").write_text("\n---\n".join(map(json.dumps, content)))
        (chart / "Chart.yaml").write_text("apiVersion: v2\nname: shop\nversion: 1.0.0\n")
        return self.helm(major, "upgrade", "--install", name, chart, *flags, ok=ok)

    def run_suggested(self, message, *, helm=3, options=""):
        """Run the command that a message ends with, as a user would paste it."""
        programs = (getattr(self.sandbox.binaries, f"helm{helm}"), self.sandbox.binaries.kubectl, Path(sys.executable))
        path = os.pathsep.join(str(each.parent) for each in programs)
        command = re.split(r": (?=kubectl |helm |kubemolt )", message)[-1]
        return self.run("bash", "-o", "pipefail", "-c", f"PATH={shlex.quote(path)}:$PATH; {command} {options}")

    def serves_crds(self):
        """`kubectl wait` fails on a CRD that has no conditions yet."""
        eventually(
            lambda: all(obj.has_condition(each, "Established") for each in self.call("find", resources.CRDS, ""))
        )

    def events(self, reason):
        return [each for each in self.find("Event") if each.get("reason") == reason]

    def reports(self, reason):
        """Wait for the one Event with this reason, and return its message."""
        [event] = eventually(lambda: self.events(reason))
        return event["message"]

    def endpoints(self, service="web"):
        slices = [
            each for each in self.find("EndpointSlice") if obj.labels(each)["kubernetes.io/service-name"] == service
        ]
        return sum(endpoint["conditions"]["ready"] for each in slices for endpoint in each["endpoints"] or [])

    def call(self, method, *arguments, **options):
        return self.observer.call(getattr(self.observer.cluster, method)(*arguments, **options))

    def get(self, kind, name="web"):
        return self.call("get", resources.of_kind(kind), self.name, name)

    def find(self, kind):
        return self.call("find", resources.of_kind(kind), self.name)

    def workloads(self):
        return [each for kind in kinds.WORKLOADS for each in self.find(kind.resource.kind)]

    def opt_in(self, mode=names.AUTO):
        if live := self.call("get", resources.NAMESPACES, "", self.name):
            self.observer.call(_label(self.observer.cluster, live, mode))

    def opt_out(self):
        self.opt_in(None)

    def pods(self):
        return [pod for pod in self.find("Pod") if obj.is_active(pod)]

    def pod_uids(self):
        return set(map(obj.uid, self.pods()))

    def plans(self):
        return sorted(self.find("MigrationPlan"), key=lambda each: str(obj.dig(each, "status", "startedAt")))

    def phases(self):
        return [obj.dig(each, "status", "phase") for each in self.plans()]

    def condition(self, kind, index=-1):
        conditions = obj.dig(self.plans()[index], "status", "conditions", default=[])
        return next((each for each in conditions if each["type"] == kind), None)

    def reaches(self, phase):
        """Wait until the newest plan is in this phase, and return its message."""
        eventually(lambda: self.phases()[-1:] == [phase])
        return self.condition("Ready")["message"]

    def stalls(self):
        return eventually(lambda: self.phases()[-1:] == ["Running"] and self.condition("Stalled"))["message"]

    def approve(self, approved=True):
        self.patch("migrationplan", obj.name(self.plans()[-1]), {"spec": {"approved": approved}})

    def images(self):
        return sorted(pod["spec"]["containers"][0]["image"] for pod in self.pods())

    def rolled_out(self):
        def check():
            for each in self.workloads():
                counts = {obj.dig(each, "status", key, default=0) for key in COUNTS.get(each["kind"], REPLICAS)}
                size = each["spec"].get("replicas", obj.dig(each, "status", "desiredNumberScheduled"))
                assert obj.is_observed(each) and counts == {size}, each.get("status")
                assert each["status"].get("phase", "Healthy") == "Healthy", each["status"]
            return True

        eventually(check)

    def deploy(self, *objects, flags=()):
        """Apply, wait until it serves, and start watching."""
        self.apply(*objects, flags=flags)
        self.rolled_out()
        return self.watch()

    def watch(self):
        self.traces.append(Trace(self))
        return self.traces[-1]

    def finished(self, *phases):
        """Wait until the plans have ended, and return them. They must have ended in these phases."""

        def check():
            plans = self.plans()
            assert len(plans) >= len(phases or [0]), plans
            for each in plans:
                assert obj.dig(each, "status", "phase") in plan.FINISHED, obj.dig(each, "status", "conditions")
            return True

        eventually(check)
        assert self.phases() == list(phases or ["Succeeded"]), [
            self.condition("Ready", i) for i in range(len(self.plans()))
        ]
        return self.plans()

    def leftovers(self):
        found = [f"Lease {obj.name(each)}" for each in self.find("Lease")]
        found += [obj.title(each) for each in self.plans() if obj.finalizers(each)]
        for kind in (*APPLIED, *CHILDREN):
            for each in self.find(kind):
                # Nobody applies children, so who owns their fields does not matter.
                each = obj.as_manifest(each) if kind in CHILDREN else each
                text = (
                    json.dumps(each)
                    .replace("sandbox.kubemolt.dev", "")
                    .replace(names.IGNORE, "")
                    .replace(names.RECREATE, "")
                )
                if "kubemolt" in text or any(owner["kind"] == "Namespace" for owner in obj.owners(each)):
                    found.append(text)
                if kind in CHILDREN and not obj.controller_uid(each) and "by-hand" not in obj.name(each):
                    found.append(f"{obj.title(each)} has no owner")
        return found

    def assert_tidy(self):
        def check():
            assert self.leftovers() == []
            return True

        eventually(check, 20)

    def versions(self):
        """Changes whenever anything is written to the users' objects."""
        watched = {*APPLIED, *CHILDREN} - {"EndpointSlice"}
        return {obj.title(each): obj.version(each) for kind in watched for each in self.find(kind)}

    def user(self, name, *rules):
        """The kubectl flags of a user with these rights, given as (verbs, resources)."""
        for index, (verbs, plurals) in enumerate(rules):
            self.kubectl("create", "role", f"{name}-{index}", f"--verb={verbs}", f"--resource={plurals}")
            self.kubectl("create", "rolebinding", f"{name}-{index}", f"--role={name}-{index}", f"--user={name}")
            asking = ("auth", "can-i", verbs.split(",")[0], plurals.split(",")[0], f"--as={name}")
            eventually(lambda asking=asking: self.kubectl(*asking, ok=None).returncode == 0)
        return (f"--as={name}",)

    def operator_log(self):
        lines = self.sandbox.log("operator").read_text().splitlines()
        return [json.loads(line) for line in lines if f'"namespace": "{self.name}"' in line]
