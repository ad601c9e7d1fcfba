#!/usr/bin/env node
// Counts events by type. It speaks the protocol itself, and so needs no package.
//
//   headwater consume events --name count-node --once -- node count.mjs

import { Buffer } from "node:buffer";
import process from "node:process";
import { createInterface } from "node:readline";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

async function receive() {
  const { value, done } = await lines.next();
  return done ? null : JSON.parse(value);
}

function send(message) {
  process.stdout.write(`\n${JSON.stringify(message)}\n`);
}

// Saves that every record so far is done with.
async function checkpoint() {
  send({ action: "checkpoint" });
  const { error } = await receive();
  if (error !== null) {
    throw new Error(`the checkpoint failed: ${error}`);
  }
}

function count(records) {
  const counts = new Map();
  for (const record of records) {
    const type = JSON.parse(Buffer.from(record.data, "base64").toString()).type ?? "unknown";
    counts.set(type, (counts.get(type) ?? 0) + 1);
  }
  return counts;
}

for (let message = await receive(); message !== null; message = await receive()) {
  const { action } = message;
  if (action === "processRecords") {
    for (const [type, n] of [...count(message.records)].sort()) {
      process.stderr.write(`${type}: ${n}\n`);
    }
  }
  if (action === "processRecords" || action === "shardEnded") {
    await checkpoint();
  }
  send({ action: "status", responseFor: action });
}
