"""moto's S3 server on loopback, which is the only S3 that any test can reach.

Its address is set before any test runs, because Spark's workers keep the environment of the first.
"""

import logging
import os
import socket
from threading import Thread

import pytest

LISTENER = socket.socket()
LISTENER.bind(("127.0.0.1", 0))
ENDPOINT = "http://{}:{}".format(*LISTENER.getsockname())


def point_clients_at_it():
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=ENDPOINT,
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_MAX_ATTEMPTS="1",
    )


class Store:
    """The server. `intercept` sees each request first, and may answer with a status and a code."""

    def __init__(self):
        import boto3
        from moto.server import create_backend_app

        self.moto, self.client, self.intercept = create_backend_app("s3"), boto3.client("s3"), None

    def __call__(self, request, respond):
        if not (fault := self.intercept and self.intercept(request)):
            return self.moto(request, respond)
        status, code = fault
        respond(f"{status} {code}", [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]

    def buckets(self):
        return {bucket["Name"] for bucket in self.client.list_buckets()["Buckets"]}


@pytest.fixture(scope="session")
def s3():
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    LISTENER.listen(128)
    server = make_server(*LISTENER.getsockname(), Store(), threaded=True, fd=LISTENER.fileno())
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server.app
    server.shutdown()


@pytest.fixture
def bucket(s3):
    """The URI of a new bucket."""
    name = f"data-{len(s3.buckets())}"
    s3.client.create_bucket(Bucket=name)
    yield f"s3://{name}"
    s3.intercept = None
