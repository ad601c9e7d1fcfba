package main

import (
	"context"
	"os"
	"path/filepath"
)

const benthosVersion = "4.60.0"

// benthosCommon turns off all that is not the job. This build has no telemetry.
const benthosCommon = `
http: {enabled: false}
metrics: {none: {}}
logger: {level: error}
output:
  file: {path: out.jsonl, codec: lines}
`

// benthosIngest follows Link headers. Its pages are worked on by all cores, and so
// may be written out of order. The input touches the cache because Benthos makes
// it on first use: if two threads do so at once, each makes one, and ids are lost.
const benthosIngest = `
input:
  read_until:
    check: '@link == null'
    input:
      http_client:
        url: '${! @link.re_find_all_submatch("<([^>]+)>").0.1.catch(env("BENCH_INPUT")) }'
        extract_headers: {include_prefixes: [link]}
        auto_replay_nacks: false
  processors:
    - cache: {resource: ids, operator: set, key: page}
pipeline:
  threads: -1
  processors:
    - mutation: 'meta = deleted()'
    - unarchive: {format: json_array}
    - dedupe: {cache: ids, key: '${! this.id }'}
    - archive: {format: lines}
cache_resources:
  - label: ids
    memory: {compaction_interval: '', shards: 16}
`

// benthosFilter needs the period to flush its last batch, or it never ends.
const benthosFilter = `
input:
  batched:
    policy: {count: 100, period: 20ms}
    child:
      file:
        paths: ['${BENCH_INPUT}']
        auto_replay_nacks: false
        scanner:
          lines: {max_buffer_size: 16777216}
pipeline:
  threads: -1
  processors:
    - mapping: |
        root = if this.type == "PushEvent" {
          {"id": this.id, "repo": this.repo.name, "created_at": this.created_at}
        } else { deleted() }
    - archive: {format: lines}
`

// benthos runs a configuration on an input, which is a URL or a path. It enters
// twice: a lazier garbage collector makes it faster, but takes more memory.
func (b *bench) benthos(ctx context.Context, config, input string, check checker) ([]entrant, error) {
	path, err := b.installGo(ctx, "benthos", "github.com/redpanda-data/benthos/v4/cmd/benthos", benthosVersion)
	with := func(collector string) entrant {
		return entrant{
			name: "benthos " + benthosVersion + ", " + collector,
			run: func(ctx context.Context, dir string) (usage, error) {
				if err := os.WriteFile(filepath.Join(dir, "job.yaml"), []byte(benthosCommon+config), 0o600); err != nil {
					return usage{}, err
				}
				return command{args: []string{path, "run", "job.yaml"}, env: []string{collector, "BENCH_INPUT=" + input}}.measure(ctx, dir)
			},
			check: check.of("out.jsonl"),
		}
	}
	return []entrant{with("GOGC=100"), with("GOGC=800")}, err
}
