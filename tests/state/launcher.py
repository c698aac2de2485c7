"""The command line with a stopped clock, so that saved time windows are still full.

A state names its Kafka brokers, and the mock cluster's port changes, so that is redirected too.
"""

import os
import sys
import time


def redirect_kafka(brokers):
    import confluent_kafka.admin

    def redirected(client):
        class Redirected(client):
            def __init__(self, config, **rest):
                super().__init__(config | {"bootstrap.servers": brokers}, **rest)

        return Redirected

    confluent_kafka.Consumer = redirected(confluent_kafka.Consumer)
    admin = confluent_kafka.admin.AdminClient
    start = admin.__init__  # It names its own class, so it cannot be replaced by a subclass.
    admin.__init__ = lambda self, config: start(self, config | {"bootstrap.servers": brokers})


if __name__ == "__main__":
    time.time = lambda: float(os.environ["NOW"])
    if "BROKERS" in os.environ:
        redirect_kafka(os.environ["BROKERS"])

    from streameval.cli.main import main

    sys.exit(main())
