"""Credentials, TLS and proxies of uploads."""

import base64

import pytest

from support.made_batches import write_batch
from support.server import Server, make_certificates

SECRET = "s3cr3t-0123456789/abcdef"


@pytest.fixture
def upload(quartet, tmp_path):
    """upload(URL, OPTION...) sends one batch."""
    folder = write_batch(tmp_path / "in", 0).folder
    return lambda url, *arguments, **options: quartet.run("upload", "--upload", url, *arguments, folder, **options)


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    ("option", "value", "header", "expected"),
    [
        ("token", SECRET, "Authorization", f"Bearer {SECRET}"),
        ("basic-auth", "me:pa ss:é", "Authorization", basic("me:pa ss:é")),
        ("header", "X-Key:a=b, c", "X-Key", "a=b, c"),
    ],
)
def test_a_credential_comes_from_an_option_or_a_file(upload, server, tmp_path, option, value, header, expected):
    (tmp_path / "secret").write_text(f"{value}\n")
    upload(server.url, f"--upload-{option}", value).finish()
    upload(server.url, f"--upload-{option}-file", "secret").finish()
    assert [request.headers.get_all(header) for request in server.requests] == [[expected]] * 2


def test_credentials_in_the_url_are_decoded(upload, server):
    upload(server.url.replace("//", "//me:p%40ss@")).finish()
    assert server.requests[0].headers["Authorization"] == basic("me:p@ss")


def test_each_upload_gets_only_its_own_credentials(upload, server):
    others = ["--upload", f"parca={server.url}/parca", "--upload", f"{server.url}/third"]
    tokens = ["--upload-token", "parca=for-parca", "--upload-token", "for-all", "--upload-basic-auth", "3=a:b"]
    upload(f"{server.url}/first", *others, *tokens, "--upload-tenant", "1=team").finish()
    assert {r.path: (r.headers["Authorization"], r.headers["X-Scope-OrgID"]) for r in server.requests} == {
        "/first": ("Bearer for-all", "team"),
        "/parca": ("Bearer for-parca", None),
        "/third": (basic("a:b"), None),
    }


def test_a_rotated_token_is_used_for_the_batch_that_was_denied(upload, server, tmp_path):
    token = tmp_path / "token"
    token.write_text("old-token")

    def respond(request):
        token.write_text("new-token")
        return 200 if request.headers["Authorization"] == "Bearer new-token" else 401, b""

    server.respond = respond
    upload(server.url, "--upload-token-file", token).finish()
    assert len(server.requests) == 2


def test_a_denial_is_final_when_nothing_can_change(upload, server):
    server.respond = lambda request: (401, b"who are you")
    process = upload(server.url, "--upload-token", SECRET)
    assert (process.returncode, len(server.requests)) == (1, 1)
    assert "HTTP 401: who are you" in process.stderr


def test_secrets_that_the_server_echoes_reach_neither_the_log_nor_the_spool(upload, server, tmp_path):
    def echo(request):
        password = base64.b64decode(request.headers["Authorization"].split()[1])
        return 503, f"{request.path} {request.headers['Authorization']} {request.headers['X-Key']} {password}".encode()

    server.respond = echo
    url = server.url.replace("//", "//me:pass-word-1@") + "/?key=query-word-2"
    process = upload(url, "--upload-header", f"X-Key: {SECRET}", "--spool", "spool", "--log-level", "debug")
    assert "HTTP 503: /?key=****" in process.stderr
    (file,) = tmp_path.glob("spool/*/*")
    for secret in "pass-word-1", "query-word-2", SECRET, basic("me:pass-word-1").split()[1]:
        assert secret not in process.stderr + str(file)
        assert secret.encode() not in file.read_bytes()


def test_a_redirect_is_not_followed(upload, server):
    with Server() as elsewhere:
        server.respond = lambda request: (307, b"", {"Location": elsewhere.url})
        process = upload(server.url, "--upload-token", SECRET)
        assert (process.returncode, elsewhere.requests) == (1, [])
    assert "redirect" in process.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--upload-header", f"X-Key: {SECRET}\r\nHost: other"], "more than one line"),
        (["--upload-header", SECRET], "Name: value"),
        (["--upload-header", "content-length: 0"], "sets Content-Length itself"),
        (["--upload-header", "Authorization: x", "--upload-token", SECRET], "already set"),
        (["--upload-tenant", "a\nb"], "more than one line"),
        (["--upload-basic-auth", SECRET], "USER:PASSWORD"),
        (["--upload-basic-auth", "a:b", "--upload-token", SECRET], "cannot apply to the same upload"),
        (["--upload-token", f"parca={SECRET}"], "applies to none"),
        (["--upload-api-key", SECRET], "applies to none"),
        (["--upload-token-file", "missing"], "no such file"),
        (["--upload-token-file", "/dev/null"], "regular file"),
        (["--upload-ca-file", "missing"], "no such file"),
        (["--upload", f"http://me:{SECRET}@127.0.0.1:99999/"], "--upload: the "),
        (["--upload", "grafana=http://127.0.0.1:1"], 'unknown kind "grafana"'),
        (["--upload", "127.0.0.1:1"], "must start with http://"),
        (["--upload", "http:///path"], "no host"),
    ],
)
def test_bad_access_gets_one_line_without_the_secret(upload, server, arguments, words):
    process = upload(server.url, *arguments)
    assert process.returncode in (1, 2)
    (line,) = process.stderr.splitlines()
    assert words in line
    assert SECRET not in line
    assert not server.requests


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_the_proxy_variables_are_obeyed(upload, server, variable):
    with Server() as proxy:
        upload(f"{server.url}/a", env={variable: proxy.url}).finish()
        upload(f"{server.url}/b", env={variable: proxy.url, "NO_PROXY": "127.0.0.1"}).finish()
        assert [request.path for request in proxy.requests] == [f"{server.url}/a"]
    assert [request.path for request in server.requests] == ["/b"]


@pytest.mark.tools("openssl")
def test_tls_is_verified_both_ways(upload, processes):
    server = Server()
    server.demand_tls(make_certificates(processes))
    url = server.url.replace("http", "https")
    trust = ["--upload-ca-file", "server.pem"]
    identity = ["--upload-cert-file", "client.pem", "--upload-key-file", "client.key"]
    briefly = ["--flush-timeout", "0"]
    with server:
        assert "certificate" in upload(url, *identity, *briefly).stderr
        assert "certificate" in upload(url.replace("127.0.0.1", "localhost"), *trust, *identity, *briefly).stderr
        assert upload(url, *trust, *briefly).returncode == 1
        assert not server.requests
        upload(url, *trust, *identity).finish()
        upload(url, "--upload-insecure", *identity).finish()
        assert len(server.requests) == 2


@pytest.mark.parametrize(
    "start", ["http://bob:hunter2/", "bob:hunter2/", "odd://bob:hunter2", "bob:hunter2/" + "x" * 300]
)
def test_an_unusable_proxy_is_reported_without_its_password(upload, server, start):
    proxy = f"{start}Secret@{server.url.removeprefix('http://')}"
    process = upload(server.url, "--flush-timeout", "10ms", env={"http_proxy": proxy})
    assert process.returncode == 1
    assert "'***" in process.stderr
    assert not any(word in process.stderr for word in ("bob", "hunter2", "Secret"))
