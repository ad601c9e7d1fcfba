package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/headwater-stream/headwater/internal/source/dbtest"
)

func databaseSinks() (kinds []sinkKind) {
	for _, kind := range dbtest.Kinds {
		kinds = append(kinds, sinkKind{kind, func(w *workspace) sinkTarget {
			db := dbtest.New(w.T, kind)
			w.env = append(w.env, "DATABASE_URL="+db.URI)
			db.Exec("CREATE TABLE events (id BIGINT, shop TEXT, amount INT CHECK (amount >= 0))")
			return sinkTarget{
				properties: func(string) string { return "uri = '${DATABASE_URL}'" },
				events:     func() []string { return queryLines(w, db, "SELECT id FROM events") },
				totals:     func() []string { return queryLines(w, db, "SELECT concat(shop, ',', n) FROM totals") },
				refuses:    true,
			}
		}})
	}
	return kinds
}

func queryLines(w *workspace, db *dbtest.DB, query string) (lines []string) {
	w.Helper()
	rows, err := db.Pool.QueryContext(w.Context(), query)
	if err != nil {
		w.Fatal(err)
	}
	defer rows.Close()
	for rows.Next() {
		lines = append(lines, "")
		if err := rows.Scan(&lines[len(lines)-1]); err != nil {
			w.Fatal(err)
		}
	}
	if err := rows.Err(); err != nil {
		w.Fatal(err)
	}
	return lines
}

func TestExampleOfAnAPIIntoADatabase(t *testing.T) {
	eachDatabase(t, func(w *workspace, db *dbtest.DB) {
		issue := func(number int, state, day string) string {
			return fmt.Sprintf(`{"number":%d,"title":"It's broken","state":%q,"comments":2,"labels":[{"name":"bug"}],`+
				`"created_at":"2020-01-01T00:00:00Z","updated_at":"2020-01-%sT00:00:00Z"}`, number, state, day)
		}
		f := newFeed(w.T, false, 100, 100)
		w.env = append(w.env, "GITHUB_API="+f.url, "REPO=ann/shop")
		var issues []string
		for i := range 250 {
			issues = append(issues, issue(i, "open", "02"))
		}
		f.publish(issues)
		w.run("run", example(w.T, "postgres/pipeline.sql"), "--once")
		f.answerWith(func(out http.ResponseWriter, r *http.Request, _ int) bool {
			if r.URL.Path != "/repos/ann/shop/issues" || !strings.HasPrefix(r.FormValue("since"), "2020-01-02") {
				w.Errorf("it asked for %s", r.URL)
			}
			fmt.Fprintf(out, "[%s,%s]", issue(7, "closed", "03"), issue(250, "open", "03"))
			return true
		})
		w.run("run", example(w.T, "postgres/pipeline.sql"), "--once")
		bugs := db.Pick(`labels->>'$[0].name' = 'bug'`, `labels @> '[{"name": "bug"}]'`, `JSON_CONTAINS(labels, '{"name": "bug"}')`)
		got := queryLines(w, db, "SELECT concat(state, ' ', count(*)) FROM issues WHERE "+bugs+" GROUP BY state ORDER BY state")
		w.expect("the issues", strings.Join(got, ", "), "closed 1, open 250")
	})
}

func TestUnreachableSinkFailsOnceAndShowsNoPassword(t *testing.T) {
	w := newWorkspace(t)
	rest := "://ann:s3cr3t-" + planted + "@" + closedAddress(t) + "/shop"
	w.env = append(w.env, "URL=mysql"+rest)
	w.write("s.sql", `
		CREATE STREAM s (id INT) WITH (kafka_topic = 's', value_format = 'JSON', partitions = 1);
		INSERT INTO s VALUES (41);
		CREATE SINK a FROM s WITH (uri = 'postgres`+rest+`');
		CREATE SINK b FROM s WITH (uri = '${URL}');
		SELECT id + 1 FROM s;`)
	o := w.try("", "run", "s.sql", "--once")
	if o.code == 0 || strings.Count(o.stderr, "cannot connect") < 2 || !strings.Contains(o.stdout, "42") {
		t.Errorf("got %+v", o)
	}
	w.search("the output", []byte(o.stdout+o.stderr+w.run("status", "--format", "json")+w.sql("SHOW SINKS; DESCRIBE a; DESCRIBE b;")))
	w.searchData(true)
}
