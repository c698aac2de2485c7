"""The command line with a stopped clock, so that saved time windows are still full.

A state names its Kafka brokers, and the mock cluster's port changes, so that is redirected too.
"""

import os
import sys
import time


def redirect_kafka(brokers):
    import confluent_kafka.admin

    def redirected(client):
        return lambda config, **rest: client(config | {"bootstrap.servers": brokers}, **rest)

    confluent_kafka.Consumer = redirected(confluent_kafka.Consumer)
    confluent_kafka.admin.AdminClient = redirected(confluent_kafka.admin.AdminClient)


if __name__ == "__main__":
    time.time = lambda: float(os.environ["NOW"])
    if "BROKERS" in os.environ:
        redirect_kafka(os.environ["BROKERS"])

    from streameval.cli.main import main

    sys.exit(main())
