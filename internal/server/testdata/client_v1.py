"""Drives PyPI's ksqldb-client, unchanged, against the server at the URL given."""

import sys
import warnings

from ksqldb_client import KSqlDBClient
from ksqldb_client.exceptions import APIError

warnings.simplefilter("ignore", DeprecationWarning)
client = KSqlDBClient(sys.argv[1])
assert client.info().ksql_server_info.server_status == "RUNNING"

created = client.ksql(
    "CREATE STREAM ${name} (id STRING KEY, item STRING, n INT) WITH (kafka_topic = 'orders', value_format = 'JSON', partitions = 1);"
    "CREATE TABLE totals AS SELECT item, SUM(n) AS n FROM orders GROUP BY item;",
    session_variables={"name": "orders"},
    stream_properties={"ksql.streams.cache.max.bytes.buffering": 0},
)
assert client.status(created[0].command_id).status == "SUCCESS"
assert (
    client.status(created[1].command_id).query_id
    == client.ksql("SHOW QUERIES;")[0].queries[0].id
)
assert client.ksql("SHOW STREAMS;")[0].streams[0].name == "ORDERS"

client.ksql(
    "INSERT INTO orders VALUES ('a', 'tea', 2);",
    command_sequence_number=created[1].command_sequence_number,
)
header, row = client.query("SELECT * FROM totals WHERE item = 'tea';")
assert header.header.schema_ == "`ITEM` STRING KEY, `N` INTEGER", header
assert row.row.columns == ("tea", 2)

_, row, last = client.query(
    "SELECT id FROM orders EMIT CHANGES LIMIT 1;",
    stream_properties={"ksql.streams.auto.offset.reset": "earliest"},
)
assert (row.row.columns, last.final_message) == (("a",), "Limit Reached")

# It reads a reply whole, so it never learns the id of a query that is still open.
for call, code in (
    (lambda: client.close_query(query_id="none"), 40000),
    (lambda: client.ksql("SELECT * FROM orders;"), 40002),
):
    try:
        call()
        raise AssertionError(code)
    except APIError as error:
        assert error.error_code == code, error
print("passed")
