CREATE SOURCE STREAM requests (service STRING, status INT, time TIMESTAMP)
  WITH (uri = '${LOG:-requests.jsonl}', timestamp = 'time');

-- EMIT FINAL gives a window one row, when it closes.
CREATE TABLE failing WITH (idle_timeout = '1m') AS
  SELECT service, COUNT(*) AS requests, SUM(CASE WHEN status >= 500 THEN 1 ELSE 0 END) AS errors,
         FORMAT_TIMESTAMP(FROM_UNIXTIME(WINDOWSTART), 'HH:mm', 'UTC') AS minute
  FROM requests WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 5 SECONDS)
  GROUP BY service
  HAVING COUNT(*) >= 5 AND SUM(CASE WHEN status >= 500 THEN 1 ELSE 0 END) * 100 > COUNT(*) * 25
  EMIT FINAL;

CREATE SINK alert FROM failing WITH (
  uri = '${WEBHOOK_URL}',
  body = '{"text": "{service}: {errors} of {requests} requests failed in the minute from {minute} UTC"}'
);
