-- Keeps a repository's issues in PostgreSQL. Set DATABASE_URL, REPO (owner/name), and perhaps GITHUB_TOKEN.

CREATE SOURCE TABLE issues (
  number BIGINT PRIMARY KEY, title STRING, state STRING, comments INT,
  labels ARRAY<STRUCT<name STRING>>, created_at TIMESTAMP, updated_at TIMESTAMP
) WITH (
  uri = '${GITHUB_API:-https://api.github.com}/repos/${REPO}/issues?state=all&per_page=100&since={cursor}',
  bearer_token = '${GITHUB_TOKEN:-}', cursor = '$.updated_at'
);

CREATE SINK issues_out FROM issues WITH (uri = '${DATABASE_URL}');
