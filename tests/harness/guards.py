"""Other people's admission control: a policy, and a webhook on loopback."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.manifests import deployment
from harness.waiting import eventually

API = "admissionregistration.k8s.io/v1"
PROBE = "guard-probe"


def _scope(namespace, resources, operations):
    rules = [
        {"apiGroups": ["*"], "apiVersions": ["*"], "resources": list(resources), "operations": list(operations)},
        {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE"]},
    ]
    return rules, {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}}


def _install(namespace, *objects):
    namespace.apply(*objects)
    namespace.cleanup.callback(namespace.kubectl, "delete", "--ignore-not-found", objects=objects)
    probe = [deployment({"app": PROBE}, name=PROBE)]
    eventually(lambda: namespace.kubectl("create", "--dry-run=server", objects=probe, ok=None).returncode)


def policy(namespace, allows, *, resource="deployments", operations=("CREATE", "UPDATE")):
    rules, selector = _scope(namespace, [resource], operations)
    applies = f"request.resource.resource == '{resource.split('/')[0]}' && request.operation in {list(operations)}"
    validation = {"expression": f"request.name != '{PROBE}' && (!({applies}) || {allows})", "message": "house rules"}
    spec = {"matchConstraints": {"resourceRules": rules, "namespaceSelector": selector}, "validations": [validation]}
    common = {"apiVersion": API, "metadata": {"name": namespace.name}}
    binding = {"policyName": namespace.name, "validationActions": ["Deny"]}
    _install(
        namespace,
        common | {"kind": "ValidatingAdmissionPolicy", "spec": spec},
        common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )


def webhook(namespace, allows, *, resource="deployments", operations=("UPDATE",)):
    """`allows` is given the admission request."""
    _register(namespace, "ValidatingWebhookConfiguration", allows, [resource], operations)


def delay(namespace, wait, *resources, operation="UPDATE"):
    """A write stays in flight, ahead of every policy, until `wait` returns. It is given the admission request."""
    _register(namespace, "MutatingWebhookConfiguration", lambda request: wait(request) or True, resources, [operation])


def _register(namespace, kind, allows, resources, operations):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            resource = "/".join(filter(None, (request["resource"]["resource"], request.get("subResource"))))
            applies = resource in resources and request["operation"] in operations
            allowed = request.get("name") != PROBE and (not applies or bool(allows(request)))
            response = {"uid": request["uid"], "allowed": allowed, "status": {"message": "house rules"}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review | {"response": response}).encode())

        def log_message(self, *_):
            pass

    certificate = namespace.sandbox.certificate
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate.pem, certificate.key)
    ThreadingHTTPServer.request_queue_size = 128
    server = namespace.cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    namespace.cleanup.callback(server.shutdown)
    rules, selector = _scope(namespace, resources, operations)
    trusted = base64.b64encode(certificate.pem.read_bytes()).decode()
    hook = {
        "name": "guard.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}/", "caBundle": trusted},
        "rules": rules,
        "namespaceSelector": selector,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    _install(namespace, {"apiVersion": API, "kind": kind, "metadata": {"name": namespace.name}, "webhooks": [hook]})
