// A processor on aws-kcl, of any version, whose folder is its argument.
const { Buffer } = require("node:buffer");
const { appendFileSync } = require("node:fs");
const { argv } = require("node:process");
const kcl = require(argv[2]);

const note = (text) => appendFileSync("seen.txt", `${text}\n`);

function ended({ checkpointer }, done) {
  note("ended");
  checkpointer.checkpoint(() => done());
}

kcl({
  initialize({ sequenceNumber }, done) {
    note(`after ${sequenceNumber}`);
    done();
  },
  processRecords({ records, checkpointer }, done) {
    for (const { data } of records) {
      note(JSON.parse(Buffer.from(data, "base64")).type);
    }
    checkpointer.checkpoint(records.at(-1).sequenceNumber, () => done());
  },
  shutdown: ended,
  shardEnded: ended,
  leaseLost: (_, done) => done(),
}).run();
