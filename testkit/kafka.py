"""librdkafka's mock cluster, which speaks the real protocol on loopback ports.

The Python client has no way to stop a broker or reshape a topic, so this calls the C interface
(rdkafka_mock.h) of the library that its wheel carries.
"""

import ctypes
import json
from ctypes.util import find_library
from pathlib import Path


def _library():
    import confluent_kafka  # It is optional, and every test module must load without it.

    package = Path(confluent_kafka.__file__).parent
    found = [*package.parent.glob("confluent_kafka.libs/librdkafka*"), *package.glob(".dylibs/*")]
    # A build from source links to the system's library.
    library = ctypes.CDLL(next((p for p in found if "rdkafka" in p.name), find_library("rdkafka")))
    for name in ("rd_kafka_conf_new", "rd_kafka_new", "rd_kafka_mock_cluster_new"):
        getattr(library, name).restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class Cluster:
    def __init__(self, brokers=2):
        self._library = library = _library()
        self._brokers = range(1, brokers + 1)
        error = ctypes.create_string_buffer(256)
        config = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(config, b"log_level", b"0", error, len(error))
        self._owner = ctypes.c_void_p(library.rd_kafka_new(0, config, error, len(error)))
        self._handle = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._owner, brokers))
        self.address = library.rd_kafka_mock_cluster_bootstraps(self._handle).decode()

    def _call(self, name, *arguments):
        assert getattr(self._library, f"rd_kafka_mock_{name}")(self._handle, *arguments) == 0

    def create(self, topic, partitions=4):
        self._call("topic_create", topic.encode(), partitions, 1)
        return f"kafka://{self.address}/{topic}"

    def delete(self, topic):
        self._call("topic_delete", topic.encode())

    def set_up(self, up):
        for broker in self._brokers:
            self._call("broker_set_up" if up else "broker_set_down", broker)

    def advertise(self, port):
        """Send clients to another loopback port for the first broker."""
        self._library.rd_kafka_mock_broker_set_host_port(self._handle, 1, b"127.0.0.1", port)

    def producer(self, **settings):
        import confluent_kafka

        quick = {"log_level": 0, "linger.ms": 1, "sticky.partitioning.linger.ms": 0}
        return confluent_kafka.Producer({"bootstrap.servers": self.address, **quick, **settings})

    def send(self, topic, values, client=None, **options):
        producer = self.producer(**client or {})
        for value in values:
            producer.produce(topic, json.dumps(value) if type(value) is dict else value, **options)
        assert producer.flush(30) == 0

    def close(self):
        self._library.rd_kafka_mock_cluster_destroy(self._handle)
        self._library.rd_kafka_destroy(self._owner)
