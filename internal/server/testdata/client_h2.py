"""Drives the REST client of PyPI's jetblack-ksql-dbapi, unchanged, against the server at the URL given.

The package's DB-API layer cannot be used with any server: its wheel lacks a grammar file.
"""

import sys

from jetblack_ksql_dbapi._ksql_client import KsqlDbClient

client = KsqlDbClient(sys.argv[1])
assert client.healthcheck()["isHealthy"]
client.ksql(
    "CREATE STREAM orders (id STRING KEY, item STRING, n INT) WITH (kafka_topic = 'orders', value_format = 'JSON', partitions = 1);"
)
client.ksql(
    "CREATE TABLE totals AS SELECT item, SUM(n) AS n FROM orders GROUP BY item;"
)
acks = client.inserts_stream(
    "orders", [{"id": "a", "item": "tea", "n": 3}, {"id": "b", "item": "jam", "n": 5}]
)
assert [(ack["status"], ack["seq"]) for ack in acks] == [("ok", 0), ("ok", 1)]
assert list(client.query("SELECT * FROM totals ORDER BY n;", timeout=60)) == [
    {"ITEM": "tea", "N": 3},
    {"ITEM": "jam", "N": 5},
]

push = client.query_stream(
    "SELECT id FROM orders EMIT CHANGES;",
    timeout=60,
    properties={"auto.offset.reset": "earliest"},
)
assert [next(push)["ID"] for _ in range(2)] == ["a", "b"]
client.ksql("INSERT INTO orders (id, n) VALUES ('c', 1);")
assert next(push) == {"ID": "c"}
# The client keeps the query's id to itself, so it closes the query by leaving.
push.close()
client.close()
print("passed")
