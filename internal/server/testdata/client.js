// Drives npm's ksqldb-client, unchanged, against the server at the URL given.
const assert = require('node:assert/strict');
const Client = require(process.env.TEST_KSQL_NPM);

async function main(url) {
  const client = new Client({ host: `http://${url.hostname}`, port: url.port });
  await client.connect();
  const created = await client.executeStatement(
    "CREATE STREAM orders (id STRING KEY, item STRING, n INT) WITH (kafka_topic = 'orders', value_format = 'JSON', partitions = 1);");
  assert.equal(created.data.rows[0].commandStatus.status, 'SUCCESS');
  await client.executeStatement('CREATE TABLE totals AS SELECT item, SUM(n) AS n FROM orders GROUP BY item;');
  assert.equal((await client.executeStatement('DROP STREAM nothing;')).error.error_code, 40001);

  assert.deepEqual((await client.insertInto('orders', { id: 'a', item: 'tea', n: 2 })).data.rows, [{ status: 'ok', seq: 0 }]);
  assert.equal((await client.insertInto('orders', { n: 'two' })).error.status, 'error');
  assert.deepEqual((await client.query("SELECT * FROM totals WHERE item = 'tea';")).data.rows, [{ ITEM: 'tea', N: 2 }]);

  assert.deepEqual((await client.listStreams()).map((s) => s.name), ['ORDERS', 'REJECTS']);
  assert.deepEqual((await client.listTables()).map((s) => s.name), ['TOTALS']);
  assert.deepEqual((await client.listTopics()).map((s) => s.name), ['TOTALS', 'orders']);
  assert.deepEqual((await client.listQueries())[0].sinks, ['TOTALS']);
  assert.equal((await client.describeSource('orders')).fields[0].type, 'KEY');

  // The rows of one commit must still come one to a chunk. Together they fit the
  // flow-control window, at whose end a frame would be cut.
  const burst = Array.from({ length: 500 }, (_, n) => ({ item: 'x'.repeat(n === 7 ? 10000 : 1), n }));
  const seen = [];
  const pushed = await client.streamQuery('SELECT n FROM orders EMIT CHANGES;', ({ rows, metadata }) => {
    if (!rows) {
      fetch(new URL('/topics/orders', url), { method: 'POST', body: JSON.stringify(burst) });
    } else if (seen.push(rows[0].N) === burst.length) {
      client.terminatePushQuery(metadata.queryId).then((closed) => assert.equal(closed.status, 200));
    }
  });
  assert.equal(pushed.status, 200);
  assert.deepEqual(seen, burst.map((row) => row.n));

  const sizes = [];
  await client.streamQuery('SELECT item FROM orders EMIT CHANGES LIMIT 501;', ({ rows }) => rows && sizes.push(rows[0].ITEM.length),
    { properties: { 'auto.offset.reset': 'earliest' } });
  assert.deepEqual(sizes, [3, ...burst.map((row) => row.item.length)]);
  await client.disconnect();
  console.log('passed');
}

main(new URL(process.argv[2]));
