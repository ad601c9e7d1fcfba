// Uses each page of the console. The tests run in order, and build on one pipeline.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { api, append, download, eventually, hasRows, headwater, key, press, run, server, shows, sql, start, stop, token, visit } from "./harness.mjs";

const html = "<img src=x onerror=alert(1)>", formula = "=SUM(A1:A9)";
const figure = (page, label) => page.locator(".stats > div", { has: page.getByText(label, { exact: true }) }).locator("dd");
const numbered = (n, line) => Array.from({ length: n }, (_, i) => line(i));

describe("the console", () => {
  before(start);
  after(stop);

  test("tells a newcomer what to do", async (t) => {
    const page = await visit(t, "/");
    await shows(page.locator("main"), /Nothing flows yet/);
    await page.getByRole("link", { name: "Add a source" }).press("Enter");
    await shows(page.locator("main"), /Sign in to add a source[^]*headwater console/);

    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor), light = await background();
    await press(page, "Dark theme");
    await page.reload();
    await eventually(async () => assert.notEqual(await background(), light));
  });

  test("previews a source, creates it, and shows its task", async (t) => {
    api.events = [{ id: 1, note: html }, { id: 2, note: formula }];
    const page = await visit(t, "/add", { admin: true, failing: /status of 400/ });
    await page.getByLabel("A URL").fill(`${new URL(api.url).host}/notes`);
    await press(page, "Preview");
    await shows(page.locator("main"), /read as a path/);
    await page.getByLabel("A URL").fill(`${api.url}/😀/notes?api_key=${key}&n=1`);
    await press(page, "Preview");
    await shows(page.getByRole("alert"), /401/);
    await press(page, "Add a property");
    await page.getByLabel("Property", { exact: true }).fill("bearer_token");
    await page.getByLabel("Value").fill(token);
    await page.keyboard.press("Enter");
    await hasRows(page, [["1", html], ["2", formula]]);

    const statement = page.getByRole("textbox", { name: "Statement" }), proposed = await statement.inputValue();
    assert.doesNotMatch(proposed, /t0ken/);
    await statement.fill(proposed.replace(/STREAM \w+/, "STREAM notes").replace(/\n\);$/, ", poll = '100ms');"));
    await press(page, "Create source");
    await shows(page.locator("h1"), /^NOTES$/);
    await shows(figure(page, "Written"), /^2$/);
    api.events.push({ id: 3, note: "third" }, { note: html });
    await shows(figure(page, "Written"), /^3$/);
    await shows(figure(page, "Quota left"), /^987,654$/);
    await shows(page.locator(".facts"), /Last walk\s+complete/);
    await shows(page.getByRole("region", { name: "Rejects" }), /event_id[^]*<img src=x/);
    await shows(page.getByRole("group", { name: "Throughput" }), /\/s at \d\d:/);
    assert.doesNotMatch(await page.content(), /t0ken/);

    await press(page, "Pause");
    await shows(page.locator("main .state"), /paused/);
    api.broken = true;
    await press(page, "Resume");
    await shows(page.getByRole("alert"), /Last error.*404/);
    await press(page, "Sign out");
    await shows(page.locator(".account"), /write/);
    assert.equal(await page.locator(".banner").innerText(), "");
  });

  test("draws the pipeline, with 50 tasks apart from each other", async (t) => {
    await sql(`CREATE STREAM clicks (n BIGINT, price DECIMAL(30, 10), word STRING, tags ARRAY<STRING>) WITH (kafka_topic = 'clicks', value_format = 'JSON', partitions = 1);
      CREATE STREAM \`${html}\` WITH (kafka_topic = 'odd') AS SELECT n FROM clicks WHERE n < 0;
      ${numbered(48, (i) => `CREATE STREAM q${i} AS SELECT note FROM ${i < 4 ? "notes" : `q${(i >> 2) - 1}`};`).join("")}
      CREATE SINK copy_out FROM q47 WITH (uri = 'sqlite:out.db');`);
    await headwater("consume", "q47", "--name", "tally", "--once", "--", "processor");
    const page = await visit(t, "/", { failing: /status of 403/ }), nodes = page.locator(".node"), odd = nodes.filter({ has: page.getByText(html, { exact: true }) });
    await shows(page.getByRole("alert"), /NOTES is failing: .*404/);
    await shows(odd, /\b0 read/);
    await shows(page.locator(".node .rejects:visible"), /^Rejects:\s+\d+$/);
    await append("clicks", [
      JSON.stringify({ word: html, tags: ['a,"]', "\\"] }), `{"n":9007199254740993,"price":-12345678901234567890.0123456789,"word":"${formula}"}`,
      JSON.stringify({ n: -1, word: ' two\n"lines", ü' }),
    ]);
    await shows(odd, /\b3 read/);

    const boxes = await nodes.evaluateAll((all) => all.map((node) => node.getBoundingClientRect().toJSON()));
    assert.equal(boxes.length, 53);
    assert.equal(await page.locator(".graph > svg path").count(), 51);
    for (const a of boxes) assert.equal(boxes.filter((b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom).length, 1);
    const left = async (name) => (await nodes.filter({ has: page.getByText(name, { exact: true }) }).boundingBox()).x;
    assert.equal(await left("CLICKS"), await left("NOTES"));
    await page.getByLabel("Filter by name").fill("q47");
    await shows(nodes.locator("strong"), /^NOTES\nQ1\nQ10\nQ47\nCOPY_OUT\ntally$/);
    await page.getByLabel("Filter by name").fill("");

    api.broken = false;
    await odd.press("Enter");
    await shows(page.locator("h1"), /^<img src=x/);
    await shows(page.locator(".facts"), /CLICKS, partition 0\s+offset 3/);
    await press(page, "Pause");
    await shows(page.locator("main .state"), /paused/);
    for (const name of ["COPY_OUT", "tally"]) {
      await page.goto(`${server.url}/#/task?name=${name}`);
      await shows(page.locator("main"), new RegExp(`^${name}\\n[^]*Q47, partition 0\\s+offset 3`));
    }
    await page.goto(`${server.url}/#/task?name=NOTES`);
    await shows(page.locator("h1"), /NOTES/);
    await press(page, "Pause");
    await shows(page.locator("main"), /may not pause.*headwater console/);
  });

  test("shows values exactly and as text, and downloads them as the command writes them", async (t) => {
    const page = await visit(t, "/sql", { failing: /status of 400/ });
    await run(page, "SELECT n,\n  '😀', wrod FROM clicks;");
    await shows(page.getByRole("alert"), /line 2.*WROD/i);
    await shows(page.locator("mark"), /^wrod$/);

    const query = "SELECT n, price, word AS `@word`, tags FROM clicks;";
    await run(page, query);
    await hasRows(page, [
      ["NULL", "NULL", html, '["a,\\"]","\\\\"]'], ["9007199254740993", "-12345678901234567890.0123456789", formula, "NULL"], ["-1", "NULL", ' two\n"lines", ü', "NULL"],
    ]);
    const { text } = await download(page);
    assert.ok(text.includes(`\n9007199254740993,-12345678901234567890.0123456789,'${formula},\n`), text);
    assert.equal(text, await sql(query));
  });

  test("keeps a live table by key", async (t) => {
    const page = await visit(t, "/sql");
    await run(page, `CREATE STREAM votes (who STRING) WITH (kafka_topic = 'votes', value_format = 'JSON', partitions = 1);
      SELECT who, COUNT(*) AS n FROM votes GROUP BY who HAVING COUNT(*) < 3 EMIT CHANGES;`);
    await shows(page.locator(".result"), /Waiting for rows/);
    const vote = (who) => append("votes", [JSON.stringify({ who })]);
    await vote("a");
    await vote(html);
    await hasRows(page, [["a", "1"], [html, "1"]]);
    await vote("a");
    await hasRows(page, [["a", "2"], [html, "1"]]);
    await vote("a");
    await hasRows(page, [[html, "1"]]);
    await press(page, "Chart");
    await vote(html);
    await shows(page.locator(".bars"), /^<img src=x onerror=alert\(1\)>\s+2$/);
    await press(page, "Stop");
    await shows(page.getByRole("status"), /Stopped/);
    await eventually(async () => assert.match(await (await fetch(`${server.url}/metrics`)).text(), /push_queries\S* 0\n/));
  });

  test("says when rows are cut, and downloads all of them", async (t) => {
    await sql("CREATE STREAM many (n INT) WITH (kafka_topic = 'many', value_format = 'JSON', partitions = 1);");
    await append("many", numbered(25_000, (n) => `{"n":${n}}`));
    const page = await visit(t, "/sql");
    await run(page, "DEFINE least = '0'; -- it's; a comment\nINSERT INTO votes VALUES ('once;'); SELECT n FROM many WHERE n >= ${least}; DEFINE least = '9';");
    await shows(page.locator(".result"), /First 10,000 of 25,000 rows[^]*Only the first rows/);
    await press(page, "Next");
    await shows(page.locator("tbody tr").first(), /^100$/);
    assert.equal((await download(page)).text, `N\n${numbered(25_000, (n) => `${n}\n`).join("")}`);
    assert.equal(await sql("SELECT COUNT(*) AS n FROM votes WHERE who = 'once;';"), "N\n1\n");

    await page.route("**/api/v1/sql", (route) => route.fulfill({ body: '{"row":[1]}\n' }), { times: 1 });
    await press(page, "Download CSV");
    await shows(page.getByRole("alert"), /Nothing was saved. The connection was lost/);

    await run(page, "SELECT n, 2 * n AS twice FROM many EMIT CHANGES;");
    await shows(page.locator(".result"), /Latest [\d,]+ of 25,000 rows[^]*Older rows were dropped/);
    const { name, text } = await download(page), rows = text.split("\n").length - 2;
    assert.ok(rows <= 10_000 && name === `result-latest-${rows}-rows-only.csv` && text.endsWith("\n24999,49998\n"), name);
    await press(page, "Chart");
    await shows(page.locator(".readout"), /^49998 at 24999$/);
    await page.locator(".chart").press("ArrowLeft");
    await shows(page.locator(".readout"), /^49996 at 24998$/);
  });

  test("browses events", async (t) => {
    const page = await visit(t, "/events?name=MANY", { failing: /status of 400/ }), place = page.locator(".paging > span");
    const go = async (from) => {
      await page.getByLabel("From an offset").fill(from);
      await press(page, "Go");
    };
    await shows(place, /^Offsets 24,950–24,999/);
    const earlier = new Date().toISOString();
    await append("many", ['{"n":25000}']);
    await shows(place, /^Offsets 24,951–25,000/);
    await press(page, "Older");
    await shows(place, /^Offsets 24,901–24,950/);
    await go("7");
    await shows(place, /^Offsets 7–56,/);
    await press(page, "Newer");
    await shows(place, /^Offsets 57–106,/);
    await go(earlier);
    await shows(place, /^Offsets 25,000–25,000/);
    await go("2020-01-31 09:30");
    await shows(place, /^Offsets 0–49,/);
    await go("soon");
    await shows(page.getByRole("alert"), /neither an offset nor a time/);
    assert.ok((await page.getByRole("alert").boundingBox()).y < (await page.locator("thead").boundingBox()).y);

    // As on Kafka, where a transaction's marker takes the last offset.
    await page.route("**/bounds/MANY", (route) => route.fulfill({ json: { partitions: [{ start: 0, end: 25_002 }, { start: 0, end: 0 }] } }));
    await go("24951");
    await shows(place, /^Offsets 24,951–25,000, of 0–25,001$/);
    await press(page, "Newer");
    await shows(place, /^Offsets 24,951–25,000, of 0–25,000$/);
    await shows(page.locator("[aria-disabled=true]"), /^Newer$/);
    assert.deepEqual(await page.getByLabel("Partition").locator("option").allTextContents(), ["0", "1 (empty)"]);
    assert.equal(await page.getByRole("alert").count(), 0);

    await page.getByLabel("Stream, table or topic").selectOption("CLICKS");
    await shows(page.locator("tbody"), /<img src=x/);
    await page.getByText("9007199254740993").click();
    await shows(page.locator("details[open] pre"), /^{\n {2}"n": 9007199254740993,\n {2}"price": -12345678901234567890.0123456789,\n/);
  });

  test("says when the server is gone, and comes back with it", async (t) => {
    const page = await visit(t, "/sql", { admin: true, failing: /Failed to load resource/ });
    await run(page, "SELECT * FROM votes EMIT CHANGES;");
    await shows(page.locator(".result"), /Live/);
    await server.stop();
    await shows(page.locator(".banner"), /Disconnected/);
    await shows(page.locator("main").getByRole("alert"), /stopping|lost/);
    await server.start();
    await shows(page.locator(".account"), /Live/);
    await shows(page.locator(".banner"), /^You are no longer signed in.*headwater console\.$/);
    await page.goto(`${server.url}/#/task?name=Q0`);
    await eventually(async () => assert.match(await page.locator(".curve").first().getAttribute("d"), /^M.*M/));
  });

  test("asks for a sign-in where credentials are needed", async (t) => {
    await server.stop();
    await server.start({ HEADWATER_READ_AUTH: "reader:dummy-password" });
    const page = await visit(t, "/", { failing: /status of 401/, httpCredentials: { username: "reader", password: "dummy-password" } });
    await shows(page.locator("main"), /Sign in to use the console[^]*headwater console/);
    await press(page, "Use a password");
    await shows(page.locator(".account"), /read/);
  });
});
