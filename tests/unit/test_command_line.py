"""What the command line does without a cluster."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from harness.manifests import (
    NEW,
    OLD,
    V1,
    V2,
    claim_template,
    definition,
    deployment,
    headless,
    job,
    service,
    stateful_set,
)
from harness.namespace import as_documents
from kubemolt.api import objects as obj
from kubemolt.api import resources, selectors
from kubemolt.cli.main import app
from kubemolt.deployers.manifests import Reader

GADGETS = resources.Resource("example.com", "v1", "Gadget", "gadgets")
CRD = definition(GADGETS, {"properties": {"size": {"x-kubernetes-validations": [{"rule": "self == oldSelf"}]}}})
CLAIM = resources.CLAIMS.type_meta | claim_template("fast")
HOOK = {"annotations": {"helm.sh/hook": "pre-upgrade"}}


def gadget(**spec):
    return GADGETS.type_meta | {"metadata": {"name": "one"}, "spec": spec}


@pytest.fixture
def run(tmp_path):
    def invoke(*arguments, stdin=None, **variables):
        environment = {"KUBECONFIG": str(tmp_path / "absent"), "COLUMNS": "200"} | variables
        return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, env=environment, catch_exceptions=False)

    return invoke


@pytest.fixture
def against(run, tmp_path):
    def compare(old, new, *flags, **variables):
        (tmp_path / "old.json").write_text(as_documents(old))
        return run("check", "--against", tmp_path / "old.json", "-f", "-", *flags, stdin=as_documents(new), **variables)

    return compare


COMPARISONS = {
    "a label rename": ([deployment(OLD)], [deployment(NEW)], 1, "kubemolt can migrate it, and no pod restarts"),
    "a new version": (
        [service(V1), deployment(V1)],
        [service(V2), deployment(V2, image="web:2")],
        1,
        "Service web would get",
    ),
    "a Service left behind": (
        [service(OLD), deployment(OLD)],
        [service(OLD), deployment(NEW)],
        1,
        "Service web would select no pod",
    ),
    "a mistyped Service": ([service(OLD), deployment(OLD)], [service({"app": "wbe"})], 0, "Outage: Service web"),
    "an image": ([deployment(OLD)], [deployment(OLD, image="web:2", meta={"namespace": "default"})], 0, "0 warnings"),
    "another namespace": ([deployment(OLD)], [deployment(NEW, meta={"namespace": "b"})], 0, "0 warnings"),
    "a default spelt out": (
        [stateful_set(OLD)],
        [stateful_set(OLD, podManagementPolicy="OrderedReady")],
        0,
        "0 warnings",
    ),
    "a Job": ([job()], [job("job:2")], 1, "spec.template.spec.containers[0].image: job:1 -> job:2"),
    "a pull policy spelt out": (
        [job()],
        [
            obj.with_spec(
                job(),
                template={
                    "spec": obj.pod_spec(job())
                    | {"containers": [{"name": "job", "image": "job:1", "imagePullPolicy": "IfNotPresent"}]}
                },
            )
        ],
        0,
        "0 warnings",
    ),
    "a Job that Flux forces": (
        [job()],
        [job("b", meta={"annotations": {"kustomize.toolkit.fluxcd.io/force": "enabled"}})],
        0,
        "Flux deletes it",
    ),
    "a workload replaced by another": (
        [service(OLD), deployment(OLD)],
        [service(OLD), deployment(NEW, name="b")],
        0,
        "Outage: Service web",
    ),
    "headless to a load balancer": (
        [headless(service(OLD))],
        [obj.with_spec(service(OLD), type="LoadBalancer")],
        1,
        "spec.clusterIP: None -> unset",
    ),
    "a hook": ([job(meta=HOOK)], [job("job:2", meta=HOOK)], 0, "0 warnings"),
    "a custom resource": ([CRD, gadget(size=1, b=1)], [CRD, gadget(size=2, b=2)], 1, "spec.size: 1 -> 2"),
    "a dropped CRD": ([CRD, service(OLD)], [service(OLD)], 0, "deletes it, with every object of its kind"),
    "a CRD as a hook": ([CRD], [obj.with_metadata(CRD, **HOOK)], 0, "has become a hook"),
    "a renamed claim": ([CLAIM], [obj.with_metadata(CLAIM, name="other")], 0, "deletes it, and perhaps its data"),
    "a namesake kind": (
        [deployment(OLD) | {"apiVersion": "a.b/v1"}],
        [deployment(NEW) | {"apiVersion": "a.b/v1"}],
        0,
        "0 warnings",
    ),
    "a spec that is text": (
        [deployment(OLD)],
        [deployment(OLD) | {"spec": "x"}],
        2,
        "stdin:1: Deployment web does not have",
    ),
    "an escape in a name": ([job(meta={"name": "\x1b[2J"})], [job("b", meta={"name": "\x1b[2J"})], 1, "Job \\x1b[2J"),
}


@pytest.mark.parametrize("change", COMPARISONS)
def test_two_sets_of_manifests_are_compared(against, change):
    old, new, code, words = COMPARISONS[change]
    result = against(old, new)
    assert result.exit_code == code and words in result.output, result.output


def test_output_is_coloured_only_on_a_terminal_that_wants_it(against):
    def is_coloured(**variables):
        return "\x1b[" in against([deployment(OLD)], [deployment(NEW)], **variables).output

    terminal = {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": None}
    assert (
        is_coloured(**terminal)
        and not is_coloured(**terminal | {"NO_COLOR": "1"})
        and not is_coloured(FORCE_COLOR=None)
    )


def test_yaml_output_reads_back_as_the_json_does(against):
    outputs = (
        against([CRD, gadget(size="y")], [CRD, gadget(size="1e3")], "-o", each).output for each in ("json", "yaml")
    )
    first, second = ([each.content for each in Reader().documents(text)] for text in outputs)
    assert first == second and first[0]["items"][0]["fields"] == [{"path": "spec.size", "old": "y", "new": "1e3"}]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("migrate", "either -f or KIND/NAME"),
        ("migrate pod/web -l a=b", "is not KIND/NAME"),
        ("migrate deploy/web", "give one of"),
        ("migrate deploy/web -l a=b,a=c", "two values"),
        ("migrate deploy/web -l a=$(b)", "is not a term"),
        ("migrate deploy/../x -l a=b", "is not valid"),
        ("migrate deploy/web --retire", "a ReplicaSet takes --retire"),
        ("migrate sts/web --new-name shop", "for a Deployment or a Rollout"),
        ("scan -n a/b", "not the name of a namespace"),
        ("--context other demo", "takes no context"),
        ("check -f absent.yaml", "cannot read absent.yaml"),
        ("scan", "absent: it is missing or empty"),
    ],
)
def test_a_mistake_is_named(run, arguments, words):
    result = run(*arguments.split())
    assert result.exit_code == 2 and words in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words", "needed", "needless"),
    [
        ("--help", "migrate", "typer", {"kubernetes", "aiohttp", "pydantic", "kopf"}),
        ("scan --kubeconfig=missing", "cannot use missing", "kubernetes.aio", {"kubernetes.config", "kopf"}),
    ],
)
def test_a_command_loads_only_what_it_needs(arguments, words, needed, needless):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    command = [sys.executable, "-c", f"{listing}; from kubemolt.__main__ import main; main()", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    loaded = set(result.stdout.splitlines()[-1].split())
    assert words in result.stdout + result.stderr and needed in loaded and not loaded & needless


_WORDS = st.sampled_from(["a", "in", "a.b/c-d"])
_TERMS = st.builds(dict, key=_WORDS, operator=st.sampled_from(["In", "NotIn"]), values=st.just(["x", "y"])) | st.builds(
    dict, key=_WORDS, operator=st.sampled_from(["Exists", "DoesNotExist"])
)


@given(st.dictionaries(_WORDS, st.sampled_from(["", "x"]), min_size=1), st.lists(_TERMS, min_size=1))
def test_a_selector_parses_from_how_it_is_printed(labels, terms):
    selector = {"matchLabels": labels, "matchExpressions": terms}
    assert selectors.parse(selectors.describe(selector)) == selector
