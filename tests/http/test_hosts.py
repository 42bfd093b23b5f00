"""Hosts that come from data. Every name here resolves to the test's own server."""

import datetime
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from workbench.core.outcome import Fault
from workbench.kinds.http.hosts import HostGuard, is_public

FROM_DATA = "${input.data.url}"


@pytest.mark.parametrize(
    "address", ["93.184.216.34", "2606:4700::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
)
def test_an_internet_address_is_public(address):
    assert is_public(address)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1"),
        *("169.254.169.254", "100.100.100.200", "192.0.0.192", "168.63.129.16", "224.0.0.1"),
        *("255.255.255.255", "::1", "::", "fe80::1%eth0", "fd00:ec2::254", "ff0e::1", "fec0::1"),
        *("::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::a00:1", "2002:7f00:1::"),
    ],
)
def test_a_local_or_special_address_is_not_public_in_any_wrapping(address):
    assert not is_public(address)


@pytest.mark.parametrize(
    ("entry", "host", "address", "allowed"),
    [
        ("DB.corp", "db.corp.", "10.0.0.1", True),
        ("db.corp", "mydb.corp", "10.0.0.1", False),
        ("*.corp", "a.b.corp", "10.0.0.1", True),
        ("*.corp", "notcorp", "10.0.0.1", False),
        ("bücher.corp", "xn--bcher-kva.corp", "10.0.0.1", True),
        ("db.corp:80", "db.corp", "10.0.0.1", True),
        ("db.corp:81", "db.corp", "10.0.0.1", False),
        ("10.0.0.0/24", "any", "10.0.0.9", True),
        ("10.0.0.0/24", "any", "10.0.1.9", False),
        ("10.0.0.9:81", "any", "10.0.0.9", False),
        ("::1", "any", "::1", True),
        ("[::1]:80", "any", "::1", True),
    ],
)
def test_allow_hosts_takes_names_wildcards_ranges_and_ports(entry, host, address, allowed):
    guard = HostGuard.allowing([entry])

    assert (guard.trusts_name(host, 80) or guard.admits(address, 80)) == allowed


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "looks-public.test", "2130706433"])
def test_a_private_host_from_data_is_refused_with_the_way_to_allow_it(bench, server, host):
    with pytest.raises(Fault) as raised:
        bench.attempt(FROM_DATA, {"url": f"http://{host}:{server.port}/"})

    assert f"allow_hosts=[{host!r}]" in raised.value.message
    assert not raised.value.passing
    assert not server.requests


def test_a_port_from_data_is_guarded_like_a_host(bench, server):
    with pytest.raises(Fault, match="allowHosts"):
        bench.attempt("http://127.0.0.1:${input.data.port}/", {"port": server.port})


def test_the_address_that_was_checked_is_the_one_that_is_dialled(bench, server, lookups):
    url = f"http://moves.test:{server.port}/"

    bench.attempt(FROM_DATA, {"url": url}, allowHosts=["127.0.0.1"])

    assert lookups == ["moves.test"]
    assert server.only_request.headers["host"] == f"moves.test:{server.port}"


def test_a_connection_kept_for_a_written_host_is_not_lent_to_a_host_from_data(bench, server):
    bench.attempt(server.url)

    with pytest.raises(Fault, match="allowHosts"):
        bench.attempt(FROM_DATA, {"url": server.url})
    assert len(server.requests) == 1


@pytest.mark.parametrize("written", [True, False])
def test_a_redirect_to_a_private_host_is_refused_unless_it_is_allowed(bench, serve, written):
    front, inner = serve(), serve()
    front.replies((302, "", {"Location": f"http://inner.test:{inner.port}/"}))
    url = f"http://front.test:{front.port}/"
    start = (url, None) if written else (FROM_DATA, {"url": url})

    with pytest.raises(Fault, match=r"inner\.test"):
        bench.attempt(*start, allowHosts=["front.test"])
    assert not inner.requests
    assert bench.attempt(*start, allowHosts=["*.test"]).value == {"ok": True}


def test_a_proxy_serves_written_hosts_and_is_no_way_around_the_guard(bench, serve, monkeypatch):
    proxy, site = serve(), serve()
    monkeypatch.setenv("http_proxy", proxy.url)
    url = f"http://site.test:{site.port}/page"

    bench.attempt(url)
    with pytest.raises(Fault, match="allowHosts"):
        bench.attempt(FROM_DATA, {"url": url})

    assert proxy.only_request.target == url
    assert not site.requests


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for secure.test, and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=secure.test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("secure.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path = tmp_path / "secure.pem"
    path.write_bytes(
        signed.public_bytes(pem) + key.private_bytes(pem, form, serialization.NoEncryption())
    )
    return path


def test_tls_is_verified_against_the_name_and_not_the_address(
    bench, serve, certificate, monkeypatch
):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    server = serve(tls)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))

    def visit(host):
        data = {"url": f"https://{host}:{server.port}/"}
        return bench.attempt(FROM_DATA, data, allowHosts=["127.0.0.1"])

    assert visit("secure.test").value == {"ok": True}
    with pytest.raises(Fault, match=r"certificate.*not sent"):
        visit("other.test")
    assert len(server.requests) == 1
