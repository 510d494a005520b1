"""Certificates that are replaced while Quartet runs."""

import ssl

import pytest

from support.made_batches import write_batch
from support.processes import wait_until
from support.server import Server

pytestmark = pytest.mark.tools("openssl")


@pytest.fixture
def pems(processes, tmp_path):
    """Two self-signed identities, each with its key in the same file."""
    for name in "old", "new":
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        processes.output("openssl", "req", "-x509", *key, *subject, "-out", f"{name}.pem")
        with (tmp_path / f"{name}.pem").open("a") as file:
            file.write((tmp_path / f"{name}.key").read_text())
    (tmp_path / "current.pem").write_text((tmp_path / "old.pem").read_text())
    return lambda: (tmp_path / "current.pem").write_text((tmp_path / "new.pem").read_text())


class TlsServer(Server):
    """Shows the new identity."""

    def __init__(self, folder):
        super().__init__()
        self.url = self.url.replace("http", "https")
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(folder / "new.pem")
        self.attempts = 0
        self.connections = []

    def get_request(self):
        connection, address = super().get_request()
        try:
            self.connections.append(self.context.wrap_socket(connection, server_side=True))
        finally:
            self.attempts += 1
        return self.connections[-1], address


def test_an_upload_trusts_a_new_authority_at_its_next_attempt(quartet, pems, tmp_path):
    folder = write_batch(tmp_path / "in", 0).folder
    with TlsServer(tmp_path) as server:
        process = quartet.start("upload", "--upload", server.url, "--upload-ca-file", "current.pem", folder)
        wait_until(lambda: server.attempts, "the refused handshake")
        pems()
        process.finish()
    assert len(server.requests) == 1


def test_a_connection_in_steady_use_gives_way_to_a_new_client_certificate(quartet, pems, tmp_path):
    for seq in range(3):
        write_batch(tmp_path / "in", seq)
    shown = []

    def respond(request):
        shown.append(server.connections[-1].getpeercert()["subject"][0][0][1])
        if len(shown) == 2:
            pems()
        return 200, b""

    with TlsServer(tmp_path) as server:
        server.context.verify_mode = ssl.CERT_REQUIRED
        for name in "old", "new":
            server.context.load_verify_locations(tmp_path / f"{name}.pem")
        server.respond = respond
        tls = ["--upload-ca-file", "new.pem", "--upload-cert-file", "current.pem"]
        quartet.run("upload", "--upload", server.url, *tls, "in").finish()
    assert shown == ["old", "old", "new"]
    assert len(server.connections) == 2


@pytest.mark.root
def test_the_pod_watch_trusts_a_new_authority_at_its_next_attempt(quartet, processes, pems, tmp_path):
    with TlsServer(tmp_path) as server:
        kube = ["--kube-watch", "--kube-node", "node-1", "--kube-api", server.url, "--kube-ca-file", "current.pem"]
        recorder = quartet.attach(processes.start("sleep", "600"), *kube, "--kube-token-file", "none")
        wait_until(lambda: server.attempts, "the refused handshake")
        assert not server.connections
        pems()
        wait_until(lambda: server.connections, "a handshake that succeeds")
        recorder.stop()
