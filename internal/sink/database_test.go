package sink_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/headwater-stream/headwater/internal/source/dbtest"
)

func TestEveryTypeArrivesInANewTable(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.define("STREAM", `n INT, ok BOOLEAN, big BIGINT, x DOUBLE, price DECIMAL(8, 2), wide DECIMAL(30, 10), ~Note~ STRING, raw BYTES, d DATE, clock TIME, stamp TIMESTAMP,
			repo STRUCT<name STRING, tags ARRAY<STRUCT<k INT>>, m MAP<STRING, INT>>`)
		w.add(`{"n":1,"ok":true,"big":9223372036854775807,"x":0.1,"price":19.95,"wide":12345678901234567890.0123456789,"Note":"00123\t\\N\r\n\\.😀","raw":"AP9c",
			"d":"1999-12-31","clock":"23:59:59.999","stamp":"1969-12-31T23:59:59.123Z","repo":{"name":"a\"\\b","tags":[{"k":7}],"m":{"UP":1}}}`, `{"n":2}`, `{"n":3,"Note":"","raw":""}`)
		w.run()
		w.expect("SELECT big, x, price, wide, note FROM t WHERE ok", "9223372036854775807|0.1|19.95|12345678901234567890.0123456789|00123\t\\N\r\n\\.😀")
		w.expect("SELECT n FROM t WHERE d = '1999-12-31' AND clock = '23:59:59.999' AND stamp = '1969-12-31 23:59:59.123'", "1")
		w.expect("SELECT "+w.Pick("hex(raw), repo->>'$.name', repo->>'$.tags[0].k', repo->>'$.m.UP'",
			"upper(encode(raw, 'hex')), repo->>'name', repo#>>'{tags,0,k}', repo#>>'{m,UP}'",
			"hex(raw), JSON_VALUE(repo, '$.name'), JSON_VALUE(repo, '$.tags[0].k'), JSON_VALUE(repo, '$.m.UP')")+" FROM t WHERE n = 1", `00FF5C|a"\b|7|1`)
		w.expect("SELECT * FROM t WHERE n = 2", "2"+strings.Repeat("|NULL", 11))
		w.expect("SELECT length(note), length(raw) FROM t WHERE n = 3", "0|0")
		w.rejects(0)
	})
}

func TestTableUpsertsAndDeletes(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.define("TABLE", "k STRING PRIMARY KEY, part INT PRIMARY KEY, v INT, stamp TIMESTAMP")
		key := func(k string) string { return `{"k":"` + k + `","part":1}=>` }
		w.add(key("a")+`{"v":1}`, key("A")+`{"v":2}`, key("a ")+`{"v":3}`, key("b")+`{"v":4}`, key("b"), key("c"), key("c")+`{"v":5}`, `{"part":1}=>{"v":6}`, `{"v":7}`)
		w.run()
		w.expect("SELECT k, v FROM t ORDER BY v", "a|1; A|2; a |3; c|5")
		w.contains(w.rejects(2), "column k is NULL", "needs a key")
		w.add(key("A"), key("a")+`{"v":8,"stamp":5}`, key("c")+`{}`)
		w.run()
		w.expect("SELECT k, v FROM t ORDER BY length(k), k", "a|8; c|NULL; a |3")

		var many []string
		for i := range 5000 {
			many = append(many, key(fmt.Sprint(i))+`{"v":100}`)
		}
		w.add(many...)
		w.run()
		for i := range many {
			many[i] = key(fmt.Sprint(i)) + []string{"", `{"v":101}`}[i%2]
		}
		w.add(many...)
		w.run()
		w.expect("SELECT count(*), min(v) FROM t WHERE v >= 100", "2500|101")
	})
}

func TestAggregates(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.sql(`CREATE STREAM input (k STRING, ms BIGINT) WITH (kafka_topic = 'in', format = 'JSON', partitions = 1, timestamp = 'ms');
			CREATE TABLE minutes AS SELECT k, COUNT(*) AS n FROM input WINDOW TUMBLING (SIZE 60 SECONDS) GROUP BY k;
			CREATE TABLE visits AS SELECT k, COUNT(*) AS n FROM input WINDOW SESSION (40 SECONDS) GROUP BY k;
			CREATE TABLE rare AS SELECT k, COUNT(*) AS n FROM input GROUP BY k HAVING COUNT(*) < 3;
			CREATE TABLE total AS SELECT COUNT(*) AS n FROM input;`)
		for _, name := range []string{"minutes", "visits", "rare", "total"} {
			w.sql("CREATE SINK " + name + "_out FROM " + name + " WITH (uri = '$URI');")
		}
		w.add(`{"k":"a","ms":1000}`, `{"k":"a","ms":70000}`, `{"k":"b","ms":70000}`)
		w.run()
		w.expect("SELECT count(*) FROM visits", "3")
		w.add(`{"k":"a","ms":35000}`)
		w.run()
		w.expect("SELECT k, windowstart, windowend, n FROM minutes ORDER BY 1, 2", "a|0|60000|2; a|60000|120000|1; b|60000|120000|1")
		w.expect("SELECT k, windowstart, windowend, n FROM visits ORDER BY 1, 2", "a|1000|70000|3; b|70000|70000|1")
		w.expect("SELECT k, n FROM rare", "b|1")
		w.expect("SELECT n FROM total", "4")
	})
}

func TestRefusedRowsAreListedAndTheRestWritten(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.Exec("CREATE TABLE T (Id INT UNIQUE, Total INT NOT NULL CHECK (total >= 0), extra INT DEFAULT 7)")
		w.define("STREAM", "id INT, total INT")
		var records []string
		for i := range 3000 {
			records = append(records, fmt.Sprintf(`{"id":%d,"total":1}`, i))
		}
		records[0], records[700], records[1500], records[2999] = `{"id":0,"total":-1}`, `{"id":1,"total":1}`, `{"id":"x"}`, `{"id":2999}`
		for i := 2000; i < 2050; i++ {
			records[i] = `{"total":-1}`
		}
		w.add(records...)
		w.run()
		w.run()
		w.expect("SELECT count(*), count(DISTINCT id), min(extra) FROM T", "2946|2946|7")
		w.contains(w.rejects(54), "offset 0: ", "offset 700: ", "offset 1500: ", "offset 2999: ",
			w.Pick("UNIQUE constraint failed", "Key (id)=(1) already exists", "Duplicate entry '1'"), w.Pick("CHECK constraint", "check constraint", "CONSTRAINT"))
		tasks, err := w.bus.Status(w.Context())
		if w.must(err); tasks[0].Read != 3000 || tasks[0].Written != 2946 || tasks[0].Rejects != 54 || tasks[0].Lag != 0 {
			w.Errorf("the status is %+v", tasks[0])
		}
	})
}

func TestForeignKeysRefuseSingleRows(t *testing.T) {
	eachDatabase(t, func(w *world) {
		const deferred = " DEFERRABLE INITIALLY DEFERRED"
		w.Exec("CREATE TABLE parents (n INT PRIMARY KEY)", "INSERT INTO parents VALUES (1), (3)",
			"CREATE TABLE t (n INT, FOREIGN KEY (n) REFERENCES parents (n)"+w.Pick(deferred, deferred, "")+")")
		w.define("STREAM", "n INT")
		w.add(`{"n":1}`, `{"n":2}`, `{"n":3}`)
		w.run()
		w.expect(numbers, "1; 3")
		w.contains(w.rejects(1), "offset 1: ")
	})
}

func TestRefusedChangeLeavesTheOneBefore(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.Exec("CREATE TABLE t (k VARCHAR(10) PRIMARY KEY, v INT CHECK (v > 0), mail VARCHAR(10) UNIQUE)")
		w.define("TABLE", "k STRING PRIMARY KEY, v INT, mail STRING")
		w.add(`"a"=>{"v":1,"mail":"x"}`, `"a"=>{"v":-1}`, `"b"=>{"v":2,"mail":"x"}`, `"c"=>{"v":3}`, `"C"=>{"v":4}`, `"A"=>`)
		w.run()
		// MySQL's usual collation takes c and C for one key.
		w.expect("SELECT k, v FROM t ORDER BY v", w.Pick("a|1; c|3; C|4", "a|1; c|3; C|4", "a|1; c|3"))
		w.contains(w.rejects(map[bool]int{false: 2, true: 3}[w.Kind == dbtest.MySQL]), "offset 1: ", "offset 2: ", w.Pick("UNIQUE", "unique", "another key"))
	})
}

func TestNothingIsCutOrRounded(t *testing.T) {
	const lite, pg, my = dbtest.SQLite, dbtest.Postgres, dbtest.MySQL
	eachDatabase(t, func(w *world) {
		var ours, theirs, records []string
		good := 0
		for i, c := range []struct{ kinds, ours, theirs, good, bad string }{
			{pg + my, "STRING", "VARCHAR(3)", `"ééé"`, `"abc "`},
			{pg + my, "STRING", "CHAR(3)", `"a"`, `"a "`},
			{pg, "STRING", "TEXT", `"a"`, `"a\u0000b"`},
			{pg, "STRUCT<s STRING>", "JSONB", `{"s":"a"}`, `{"s":"\u0000"}`},
			{pg, "STRING", "UUID", `"123e4567-e89b-12d3-a456-426614174000"`, `"nope"`},
			{lite, "STRING", "UUID", `"nope"`, `"00123"`},
			{my, "STRING", "ENUM('a')", `"a"`, `"b"`},
			{my, "STRING", "VARCHAR(5) CHARACTER SET latin1", `"é"`, `"😀"`},
			{my, "BYTES", "BINARY(3)", `"AP9c"`, `"AA=="`},
			{pg + my, "BIGINT", "SMALLINT", "32767", "32768"},
			{pg + my, "DECIMAL(9, 4)", "DECIMAL(9, 2)", "1.2500", "1.255"},
			{pg + my, "DOUBLE", "DECIMAL(9, 2)", "0.1", "0.125"},
			{pg + my, "DOUBLE", "DECIMAL(4, 2)", "99.99", "100"},
			{pg + my, "DOUBLE", "FLOAT(24)", "0.5", "0.123456789"},
			{lite + my, "DOUBLE", "DOUBLE", "1e300", `"NaN"`},
			{lite + pg + my, "BIGINT", "DOUBLE PRECISION", "9007199254740992", "9007199254740993"},
			{lite, "DECIMAL(20, 2)", "DECIMAL(20, 2)", "1.10", "123456789012345678.91"},
			{pg + my, "TIMESTAMP", w.Pick("", "TIMESTAMP(0)", "DATETIME"), "1000", "1500"},
			{pg + my, "TIME", "TIME(1)", "1500", "1550"},
			{lite + pg + my, "TIMESTAMP", w.Time(), "0", "-99999999999999"},
		} {
			if strings.Contains(c.kinds, w.Kind) {
				ours, theirs = append(ours, fmt.Sprintf("c%d %s", i, c.ours)), append(theirs, fmt.Sprintf("c%d %s", i, c.theirs))
				records, good = append(records, fmt.Sprintf(`{"ok":1,"c%d":%s}`, i, c.good), fmt.Sprintf(`{"ok":0,"c%d":%s}`, i, c.bad)), good+1
			}
		}
		w.Exec("CREATE TABLE t (ok INT, " + strings.Join(theirs, ", ") + ")")
		w.define("STREAM", "ok INT, "+strings.Join(ours, ", "))
		w.add(records...)
		w.run()
		w.expect("SELECT ok, count(*) FROM t GROUP BY ok", fmt.Sprint("1|", good))
		w.contains(w.rejects(good), `"9007199254740993" would be rounded`)
	})
}

func TestTableThatDoesNotFit(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.Exec("CREATE TABLE t (id INT, name INT, price INT, owner INT NOT NULL)", "INSERT INTO t VALUES (9, 9, 9, 9)")
		w.define("TABLE", "id INT PRIMARY KEY, name STRING, price DOUBLE, city STRING")
		w.add(`1=>{"name":"a","price":1.5,"city":"Oslo"}`)
		w.contains(w.try(), "the table t does not fit INPUT", "column name is", "cannot hold STRING", "column price is", "lacks the column city",
			"column owner needs a value", "unique index on exactly (id)")
		w.expect("SELECT * FROM t", "9|9|9|9")

		w.Exec("DROP TABLE t", "CREATE VIEW t AS SELECT 1 AS id")
		w.contains(w.try(), "it is a view")
		w.Exec("DROP VIEW t")
		w.run()
		w.expect("SELECT id, name, price, city FROM t", "1|a|1.5|Oslo")
		w.rejects(0)

		w.sql("ALTER TABLE input ADD COLUMN zip STRING;")
		w.contains(w.try(), "lacks the column zip")
		w.Exec("ALTER TABLE t ADD zip TEXT")
		w.add(`2=>{"zip":"0150"}`)
		w.run()
		w.expect("SELECT id, zip FROM t ORDER BY id", "1|NULL; 2|0150")
	})
}

func TestNamesAndValuesStayText(t *testing.T) {
	eachDatabase(t, func(w *world) {
		const name, value = "a\"`'); drop table kept; -- %s ? $1 \\", `'); DROP TABLE kept; --\`
		quoted := w.Pick(`"`, `"`, "`")
		quoted += strings.ReplaceAll(name, quoted, quoted+quoted) + quoted
		w.Exec("CREATE TABLE kept (n INT)")
		for i, kind := range []string{"STREAM", "TABLE"} {
			w.sql(fmt.Sprintf(`CREATE %[1]s in%[2]d (~%[3]s~ STRING %[4]s, ~select~ STRING) WITH (kafka_topic = 'in', format = 'JSON', partitions = 1);
				CREATE SINK out%[2]d FROM in%[2]d WITH (uri = '$URI', table_name = '%[2]d%[5]s');`,
				kind, i, strings.ReplaceAll(name, "`", "``"), []string{"KEY", "PRIMARY KEY"}[i], strings.ReplaceAll(name, "'", "''")))
		}
		w.add(fmt.Sprintf(`%q=>{"select":%[1]q}`, value), `"' OR '1' = '1"=>`)
		w.run()
		w.expect("SELECT * FROM "+quoted[:1]+"1"+quoted[1:], value+"|"+value)
		w.expect("SELECT count("+quoted+") FROM "+quoted[:1]+"0"+quoted[1:], "2")
		w.expect("SELECT count(*) FROM kept", "0")
	})
}

func TestTableInASchemaAndInAnotherCase(t *testing.T) {
	eachDatabase(t, func(w *world) {
		name := "ORDERS"
		switch w.Kind {
		case dbtest.Postgres:
			name = "SALES.ORDERS"
			w.Exec(`CREATE SCHEMA sales`, `CREATE DOMAIN code AS VARCHAR(2)`, `CREATE TABLE sales."Orders" ("Id" INT GENERATED ALWAYS AS IDENTITY, "Code" code, PRIMARY KEY ("Id") INCLUDE ("Code"))`)
		case dbtest.MySQL:
			name = w.query("SELECT DATABASE()") + ".ORDERS"
			w.Exec("CREATE TABLE Orders (Id INT AUTO_INCREMENT PRIMARY KEY, Code VARCHAR(2))")
		default:
			w.Exec("CREATE TABLE Orders (Id INTEGER PRIMARY KEY, Code TEXT CHECK (length(code) < 3))")
		}
		w.sql(`CREATE TABLE input (id INT PRIMARY KEY, code STRING) WITH (kafka_topic = 'in', format = 'JSON', partitions = 1);
			CREATE SINK out FROM input WITH (uri = '$URI', table_name = '` + name + `');`)
		w.add(`0=>{"code":"no"}`, `1=>{"code":"se "}`)
		w.run()
		w.expect("SELECT * FROM "+w.Pick("Orders", `sales."Orders"`, "Orders"), "0|no")
		w.rejects(1)
	})
}

func TestSinkOfRejectsDoesNotFeedItself(t *testing.T) {
	w := newWorld(t, dbtest.New(t, dbtest.SQLite), t.TempDir())
	w.Exec("CREATE TABLE rejects (task TEXT CHECK (task = ''), reason, position, record, record_bytes)")
	w.define("STREAM", "n INT")
	w.sql("CREATE SINK log FROM REJECTS WITH (uri = '$URI');")
	w.add(`{"n":1}`, `{"n":"x"}`)
	_ = w.try() // Whether LOG rejects all that is new depends on when it reads its own.
	w.run()
	w.run()
	for row, err := range w.bus.Query(t.Context(), "SELECT COUNT(*) FROM REJECTS;") {
		if w.must(err); row.Value(0) != int64(2) {
			t.Errorf("there are %v rejects", row.Value(0))
		}
	}
}

func TestKeyNeverTouchesTheRowOfAnother(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.define("TABLE", "k STRING PRIMARY KEY, v INT")
		if w.Kind == dbtest.Postgres {
			w.Exec("CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
		}
		w.Exec("CREATE TABLE t (k " + w.Pick("TEXT COLLATE NOCASE", "TEXT COLLATE loose", "VARCHAR(9) COLLATE utf8mb4_general_ci") + " PRIMARY KEY, v INT)")
		w.add(`"a"=>{"v":1}`, `"A"=>{"v":2}`, `"b"=>{"v":3}`, `"c"=>{"v":4}`)
		w.run()
		w.add(`"B"=>`, `"c"=>`, `"a"=>{"v":5}`)
		w.run()
		w.add(`"A"=>{"v":6}`, `"d"=>{"v":7}`)
		w.run()
		w.expect("SELECT k, v FROM t ORDER BY v", "b|3; a|5; d|7")
		w.contains(w.rejects(2), "offset 1: the table t refused it: a unique index takes it for the row of another key")
	})
}

func TestTriggerRefusesARowUnderAnyCode(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.Exec("CREATE TABLE t (n INT)")
		if w.Kind == dbtest.Postgres {
			w.Exec("CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN IF new.n = 2 THEN RAISE 'not two' USING ERRCODE = 'AB123'; END IF; RETURN new; END$$")
		}
		w.Exec("CREATE TRIGGER veto BEFORE INSERT ON t FOR EACH ROW " + w.Pick("WHEN new.n = 2 BEGIN SELECT RAISE(ABORT, 'not two'); END", "EXECUTE FUNCTION veto()",
			"IF new.n = 2 THEN SIGNAL SQLSTATE 'AB123' SET MESSAGE_TEXT = 'not two'; END IF"))
		w.define("STREAM", "n INT")
		w.add(`{"n":1}`, `{"n":2}`, `{"n":3}`)
		w.run()
		w.expect("SELECT n FROM t ORDER BY n", "1; 3")
		w.contains(w.rejects(1), "not two")
	})
}

func TestIdentityThatCannotBeUpdatedDoesNotFit(t *testing.T) {
	eachDatabase(t, func(w *world) {
		w.Exec("CREATE TABLE t (k INT PRIMARY KEY, n INT " + w.Pick("AS (k)", "GENERATED ALWAYS AS IDENTITY", "AS (k)") + ")")
		w.define("TABLE", "k INT PRIMARY KEY, n INT")
		w.contains(w.try(), "does not fit INPUT: its column n is "+w.Pick("generated", "GENERATED ALWAYS AS IDENTITY", "generated"))
	})
}
