"""The command line with a stopped clock, so that saved time windows are still full.

A state names its Kafka brokers, and the mock cluster's port changes, so that is redirected too.
"""

import os
import sys
import time

time.time = lambda: float(os.environ["NOW"])

if brokers := os.environ.get("BROKERS"):
    import confluent_kafka.admin

    def redirected(client):
        return lambda config, **rest: client(config | {"bootstrap.servers": brokers}, **rest)

    confluent_kafka.Consumer = redirected(confluent_kafka.Consumer)
    confluent_kafka.admin.AdminClient = redirected(confluent_kafka.admin.AdminClient)

if __name__ == "__main__":
    from streameval.cli.main import main

    sys.exit(main())
