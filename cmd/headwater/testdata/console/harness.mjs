// Starts an API, the headwater on PATH and a browser, in the working directory.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { promisify } from "node:util";

export const token = "dummy-t0ken's-value", key = "dummy-t0ken-key";
const patience = 60_000;

/** The API gives its events to whoever has the token and the key. */
export const api = { url: "", events: [], broken: false };
const apiServer = createServer((request, response) => {
  const status = request.headers.authorization !== `Bearer ${token}` || new URL(request.url, api.url).searchParams.get("api_key") !== key ? 401 : api.broken ? 404 : 200;
  response.writeHead(status, { "Content-Type": "application/json", "X-RateLimit-Remaining": 987654, "X-RateLimit-Reset": 60 });
  response.end(JSON.stringify(status === 200 ? api.events : { message: "<i>refused</i>" }));
});

export const headwater = async (...args) => (await promisify(execFile)("headwater", args, { maxBuffer: 1 << 28 })).stdout;
export const sql = (text) => headwater("sql", "--format", "csv", "-e", text);

export const server = {
  url: "http://127.0.0.1:0",
  async start(env = {}) {
    this.process = spawn("headwater", ["run", "--listen", new URL(this.url).host], { env: { ...process.env, ...env } });
    let log = "";
    for (const pipe of [this.process.stdout, this.process.stderr]) pipe.on("data", (text) => (log += text));
    await eventually(() => assert.match(log, /serving on \S+\n/));
    this.url = /serving on (\S+)/.exec(log)[1];
  },
  async stop() {
    if (this.process.kill()) await once(this.process, "exit");
  },
};

export async function append(topic, lines) {
  const response = await fetch(`${server.url}/topics/${topic}`, { method: "POST", headers: { "Content-Type": "application/x-ndjson" }, body: lines.join("\n") });
  assert.ok(response.ok, await response.text());
}

export async function eventually(check) {
  for (const deadline = Date.now() + patience; ; await new Promise((resolve) => setTimeout(resolve, 50))) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export const shows = (locator, pattern) => eventually(async () => assert.match((await locator.allInnerTexts()).join("\n"), pattern));

let browser;

export async function start() {
  await once(apiServer.listen(0, "127.0.0.1"), "listening");
  api.url = `http://127.0.0.1:${apiServer.address().port}`;
  const { chromium } = createRequire(import.meta.url)(process.env.TEST_PLAYWRIGHT);
  [browser] = await Promise.all([chromium.launch({ executablePath: process.env.TEST_CHROMIUM, args: ["--disable-gpu", "--disable-quic"] }), server.start()]);
}

export async function stop() {
  await Promise.all([browser?.close(), server.stop()]);
  apiServer.closeAllConnections();
  apiServer.close();
}

/**
 * Opens a page. The test fails if that logs an error, but for the requests that are
 * expected to fail, or asks another host for anything.
 */
export async function visit(t, path, { admin = false, httpCredentials, failing = /^$/ } = {}) {
  const page = await browser.newPage({ reducedMotion: "reduce", httpCredentials }), faults = [];
  page.setDefaultTimeout(patience);
  page.on("console", (message) => failing.test(message.text()) || faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("request", (request) => new URL(request.url()).origin === server.url || faults.push(request.url()));
  t.after(async () => {
    const injected = await page.locator("main :is(img, i, script)").count();
    await page.context().close();
    assert.deepEqual({ faults, injected }, { faults: [], injected: 0 });
  });
  if (admin) await page.goto((await headwater("console")).trim());
  await page.goto(`${server.url}/#${path}`);
  return page;
}

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

export async function run(page, text) {
  await page.getByRole("textbox", { name: "SQL" }).fill(text);
  await page.keyboard.press("Control+Enter");
}

export async function download(page) {
  const [file] = await Promise.all([page.waitForEvent("download"), press(page, "Download CSV")]);
  return { name: file.suggestedFilename(), text: await readFile(await file.path(), "utf8") };
}

/** Waits until the cells of the page's table are as wanted. */
export const hasRows = (page, want) => eventually(async () =>
  assert.deepEqual(await page.locator("tbody tr").evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))), want));
