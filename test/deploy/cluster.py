"""A real control plane on loopback: etcd, the API server and the controllers. Only for a real kubelet does it have a
scheduler."""

import json
import secrets
import socket
from pathlib import Path
from typing import Any

from support.processes import Process, Processes, wait_until

Object = dict[str, Any]
NODE = "node-1"
SERVICE_IP = "10.96.0.1"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, processes: Processes, has_kubelet: bool = False) -> None:
        self.processes = processes
        self.folder = processes.folder
        self.port = free_port()
        self.authority = self.folder / "server.crt"
        self._etcd = f"http://127.0.0.1:{free_port()}"
        self._environment = {"KUBECONFIG": self.folder / "kubeconfig", "HOME": self.folder}
        self._server: Process | None = None
        self._write_credentials()
        self.replace_signing_key()

        peer = f"http://127.0.0.1:{free_port()}"
        clients = [f"--listen-client-urls={self._etcd}", f"--advertise-client-urls={self._etcd}"]
        peers = [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
        processes.start("etcd", "--data-dir=etcd", *clients, *peers, f"--initial-cluster=default={peer}")
        self.start_server()
        controllers = "daemonset,deployment,replicaset,statefulset,serviceaccount"
        options = ["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]
        if has_kubelet:
            controllers += ",garbagecollector,nodelifecycle,root-ca-cert-publisher"
            processes.start("kube-scheduler", *options)
            options.append(f"--root-ca-file={self.authority}")
        processes.start("kube-controller-manager", *options, f"--controllers={controllers}")
        if has_kubelet:
            return
        metadata = {"name": NODE, "labels": {"kubernetes.io/os": "linux"}}
        taint = {"key": "dedicated", "value": "shop", "effect": "NoSchedule"}
        self.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": [taint]}})

    def _write_credentials(self) -> None:
        subject = ["-subj", "/CN=api", "-addext", f"subjectAltName=IP:127.0.0.1,IP:{SERVICE_IP}"]
        files = ["-keyout", "server.key", "-out", self.authority]
        self.processes.output("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files)
        token = secrets.token_hex()
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(self.authority)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        rule = {"level": "Metadata", "userGroups": ["system:serviceaccounts"]}
        policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}
        (self.folder / "audit.json").write_text(json.dumps(policy))

    def replace_signing_key(self) -> None:
        """From the server's next start, no earlier token of a service account is valid."""
        self.processes.output("openssl", "genrsa", "-out", "signing.key", 2048)

    def start_server(self) -> None:
        self._server = self.processes.start(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={self.authority}",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            "--service-account-key-file=signing.key",
            "--service-account-signing-key-file=signing.key",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
        )
        ready = ["curl", "--silent", "--fail", "--retry", 1, "--retry-all-errors", "--cacert", self.authority]
        url = f"https://127.0.0.1:{self.port}/readyz"
        self._server.wait_until(lambda: self.processes.run(*ready, url).returncode == 0, "the API server", 240)

    def stop_server(self) -> None:
        assert self._server
        self._server.kill()

    def run(self, *command: object) -> Process:
        """Runs kubectl or helm as the administrator, with any status."""
        return self.processes.run(*command, env=self._environment)

    def output(self, *command: object) -> str:
        return self.processes.output(*command, env=self._environment)

    def get(self, *words: object) -> Object:
        return json.loads(self.output("kubectl", "get", "--output=json", *words))

    def _as_file(self, *objects: Object) -> Path:
        path = self.folder / "request.json"
        path.write_text("\n".join(map(json.dumps, objects)))
        return path

    def create(self, *objects: Object) -> None:
        self.output("kubectl", "create", "--filename", self._as_file(*objects))

    def read_file(self, path: Path) -> Object:
        return json.loads(self.output("kubectl", "create", "--dry-run=client", "--output=json", "--filename", path))

    def make_namespace(self, name: str, level: str) -> None:
        """`level` is the Pod Security Standard that it enforces."""
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": level}}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        wait_until(lambda: self.get("serviceaccounts", "-n", name)["items"], "its default account")

    def schedule(self, namespace: str, selector: str) -> Object:
        """Waits for a pod that has no node, and binds it to ours."""
        unbound = ["pods", "-n", namespace, f"--selector={selector}", "--field-selector=spec.nodeName="]
        name = wait_until(lambda: self.get(*unbound)["items"], f"a pod with {selector}")[0]["metadata"]["name"]
        metadata = {"name": name, "namespace": namespace}
        self.create({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": NODE}})
        return self.get("pod", "-n", namespace, name)

    def requests_of(self, namespace: str) -> list[Object]:
        """What the server has logged of the requests of that namespace's service accounts."""
        events = map(json.loads, (self.folder / "audit.log").read_text().split("\n")[:-1])
        group = f"system:serviceaccounts:{namespace}"
        return [event for event in events if event["stage"] == "RequestReceived" and group in event["user"]["groups"]]
