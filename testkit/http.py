"""One HTTP request, with the status and body of its reply whatever they are."""

import http.client
import json
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


def connect(url):
    return http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)


def ask(url, path, body=None, headers=None, method=None):
    with closing(connect(url)) as connection:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


def jsonl(records):
    return "\n".join(map(json.dumps, records)).encode()
