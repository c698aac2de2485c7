"""TLS and a SASL login in front of the mock cluster, which has neither, nor a controller.

The proxy ends TLS, answers SaslHandshake and SaslAuthenticate itself, and passes other requests to
the broker only after a login. It knows PLAIN (RFC 4616) and SCRAM-SHA-512 (RFC 5802), where the
client checks the proxy's proof in turn.
"""

import hashlib
import hmac
import re
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from base64 import b64encode
from contextlib import suppress

from tests.support import program

METADATA, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 3, 17, 18, 36
AUTHENTICATION_FAILED = 58
USER, PASSWORD = b"streameval", b"change-me"


def certificate(folder, name, address="127.0.0.1"):
    """A self-signed certificate, and its key."""
    public, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    options += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}"]
    command = [program("openssl"), *options, "-out", public, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return public, key


def plain():
    """A mechanism is sent each message, and yields its reply with the verdict, if there is one."""
    message = yield
    yield b"", message.split(b"\0")[1:] == [USER, PASSWORD]


def scram_sha_512():
    first = (yield).removeprefix(b"n,,")
    user, nonce = (part[2:] for part in first.split(b","))
    challenge = b"r=%sgate,s=%s,i=4096" % (nonce, b64encode(b"salt"))
    last, _, proof = (yield challenge, None).rpartition(b",p=")
    salted = hashlib.pbkdf2_hmac("sha512", PASSWORD, b"salt", 4096)
    client_key = hmac.digest(salted, b"Client Key", "sha512")
    server_key = hmac.digest(salted, b"Server Key", "sha512")
    said = b",".join([first, challenge, last])
    signature = hmac.digest(hashlib.sha512(client_key).digest(), said, "sha512")
    expected = b64encode(bytes(a ^ b for a, b in zip(client_key, signature, strict=True)))
    own_proof = b64encode(hmac.digest(server_key, said, "sha512"))
    yield b"v=" + own_proof, (user, proof) == (USER, expected)


MECHANISMS = {b"PLAIN": plain, b"SCRAM-SHA-512": scram_sha_512}


def sized(form, data):
    return struct.pack(form, len(data)) + data


def receive(stream):
    size = stream.read(4)
    return stream.read(int.from_bytes(size, "big")) if size else None


def offering_sasl(reply):
    """An ApiVersions reply, in the form of versions 0 to 2, with the two SASL requests added."""
    number, error, count = struct.unpack_from(">4shi", reply)
    added = struct.pack(">6h", SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0)
    return reply if error else struct.pack(">4shi", number, 0, count + 2) + added + reply[10:]


def naming_a_controller(reply):
    """A Metadata reply with broker 1 as the controller, whose id follows the cluster's."""
    return re.sub(rb"(mockCluster[0-9a-f]+)\0\0\0\0", b"\\1\0\0\0\1", reply)


class Connection(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with (
            suppress(OSError),
            proxy.tls.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(proxy.broker) as broker,
            client.makefile("rb") as requests,
            broker.makefile("rb") as replies,
        ):
            verdict = None if proxy.needs_login else True
            while verdict is not False and (request := receive(requests)):
                api, _, number, name_size = struct.unpack_from(">hh4sh", request)
                body = request[10 + name_size :]
                if api == SASL_HANDSHAKE:
                    next(login := MECHANISMS[body[2:]]())
                    reply = number + struct.pack(">hi", 0, 1) + body
                elif api == SASL_AUTHENTICATE:
                    answer, verdict = login.send(body[4:])
                    reply = number + self._authentication(answer, verdict)
                elif api == API_VERSIONS or verdict:
                    broker.sendall(sized(">i", request))
                    reply = receive(replies) or b""
                    reply = offering_sasl(reply) if api == API_VERSIONS else reply
                    reply = naming_a_controller(reply) if api == METADATA else reply
                else:
                    return
                client.sendall(sized(">i", reply))

    def _authentication(self, answer, verdict):
        if verdict is False:
            reason = sized(">h", b"Authentication failed: invalid credentials")
            return struct.pack(">h", AUTHENTICATION_FAILED) + reason + sized(">i", b"")
        return struct.pack(">hh", 0, -1) + sized(">i", answer)


class Proxy(socketserver.ThreadingTCPServer):
    """Stands for the only broker of ``cluster`` from now on."""

    daemon_threads = True

    def __init__(self, cluster, identity, needs_login=True, trusted_client=None):
        super().__init__(("127.0.0.1", 0), Connection)
        host, port = cluster.address.split(":")
        self.broker, self.needs_login = (host, int(port)), needs_login
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(*identity)
        if trusted_client:
            self.tls.verify_mode = ssl.CERT_REQUIRED
            self.tls.load_verify_locations(trusted_client)
        cluster.advertise(self.server_address[1])
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
