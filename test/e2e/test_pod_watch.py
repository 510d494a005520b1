"""The watch of a node's pods, against a small server that answers as the Kubernetes API does."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from support.node import container_id, labels_of, pod_uid, recorded

pytestmark = pytest.mark.root


def pod(name, tier, annotations=None):
    owner = {"kind": "ReplicaSet", "name": f"{tier}-5d4f8", "controller": True}
    labels = {"tier": tier, "pod-template-hash": "5d4f8"}
    return {
        "metadata": {
            "uid": pod_uid(name),
            "name": name,
            "namespace": "shop",
            "resourceVersion": "8",
            "labels": labels,
            "annotations": annotations or {},
            "ownerReferences": [owner],
        },
        "status": {"containerStatuses": [{"name": tier, "containerID": f"containerd://{container_id(name)}"}]},
    }


class ApiHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        api = self.server
        query = {key: values[0] for key, values in parse_qs(urlsplit(self.path).query).items()}
        allowed = (
            self.headers["Authorization"] == f"Bearer {api.token}" and query["fieldSelector"] == "spec.nodeName=node-1"
        )
        self.send_response(200 if allowed else 401)
        self.end_headers()
        if not allowed:
            self.wfile.write(b'{"kind": "Status", "message": "Unauthorized"}')
        elif "watch" in query:
            while event := api.events.get():
                self.wfile.write(json.dumps(event).encode() + b"\n")
        else:
            self.wfile.write(json.dumps({"metadata": {"resourceVersion": "7"}, "items": api.pods}).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def api():
    server = ThreadingHTTPServer(("127.0.0.1", 0), ApiHandler)
    server.token, server.pods, server.events = "first-secret", [], queue.Queue()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.events.put(None)
    server.shutdown()
    server.server_close()


def start_watching(node, api, *arguments):
    url = f"http://127.0.0.1:{api.server_port}"
    node.start_agent(
        "--kube-watch", "--kube-node", "node-1", "--kube-api", url, "--kube-token-file", "token", *arguments
    )


def test_labels_owners_and_wishes_follow_the_watch_through_an_expiry_and_a_new_token(node, api):
    token = node.processes.folder / "token"
    token.write_text("first-secret\n")
    api.pods = [pod("front", "web"), pod("shy", "web", {"quartet/profile": "false"}), pod("store", "db")]
    for name in ("front", "shy", "store", "added"):
        node.run(name, node.container(name))
    start_watching(node, api, "--pod-selector", "tier in (web)", "--pod-label", "tier")
    batch = node.agent.wait_for_batches(1)[0]
    assert recorded(batch) == {"front"}
    expected = {
        "pod": "front",
        "workload": "web",
        "workload_kind": "Deployment",
        "service_name": "shop/web",
        "tier": "web",
    }
    assert labels_of(batch, "front").items() >= expected.items()

    api.events.put({"type": "ADDED", "object": pod("added", "web")})
    node.wait_for_batch(lambda batch: recorded(batch) == {"front", "added"}, "the new pod")

    api.token, api.pods = "second-secret", [pod("front", "db"), pod("store", "web"), pod("added", "web")]
    token.write_text("second-secret")
    api.events.put({"type": "ERROR", "object": {"kind": "Status", "metadata": {}, "code": 410}})
    api.events.put(None)
    node.wait_for_batch(lambda batch: recorded(batch) == {"store", "added"}, "the new list")
    assert "secret" not in node.agent.process.stderr


def test_a_pod_that_opts_out_is_never_recorded_though_its_status_names_no_container_yet(node, api):
    (node.processes.folder / "token").write_text(api.token)
    api.pods = [
        {**pod(name, "web", {"quartet/profile": wish}), "status": {}}
        for name, wish in [("shy", "false"), ("open", "true")]
    ]
    start_watching(node, api, "--all", "-F", 499)
    node.run("pause", node.sandbox("shy"))
    node.run("shy", node.container("shy"), 30)
    node.run("open", node.container("open"))
    assert labels_of(node.fresh_batch(), "open")["service_name"] == "shop/web"
    assert not {"shy", "pause"} & set().union(*map(recorded, node.agent.batches))


def test_a_server_that_refuses_costs_labels_and_no_samples(node, api):
    node.name_container("front-0")
    node.run("front", node.container("front-0"))
    start_watching(node, api, "--all")
    labels = labels_of(node.agent.wait_for_batches(1)[0], "front")
    assert labels["service_name"] == "shop/front/app"
    assert "workload" not in labels
    assert "401: Unauthorized" in node.agent.process.stderr
