// Makes JavaScript test runners write a report in Jest's JSON, however deep in scripts they start.
// Preloaded, it adds options to Jest and Vitest. Named as a reporter, it serves node:test.
const fs = require("fs");
const path = require("path");

const report = path.join(__dirname, `${process.pid}.jest.json`);
const jest = ["--json", `--outputFile=${report}`];
const vitest = ["--reporter=default", "--reporter=json", `--outputFile.json=${report}`];
const program = process.argv[1] || "";
const options = /\/(jest(\.js)?|react-scripts\/scripts\/test\.js)$/.test(program)
  ? jest
  : /\/vitest(\.mjs)?$/.test(program) && vitest;

// A runner that the tests themselves start is part of a test, and its failures may be meant.
if (options && !process.env.NIGHTCREW_REPORTING && !/--outputFile/.test(process.argv.join(" "))) {
  process.env.NIGHTCREW_REPORTING = "1";
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
}

module.exports = async function* (events) {
  const files = new Map();
  const titles = [];
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (!data || !data.file) continue;
    const name = data.file.replace(/^file:\/\//, "");
    const key = path.resolve(name);
    if (!files.has(key)) files.set(key, { name: key, message: "", assertionResults: [] });
    const file = files.get(key);
    if (type === "test:stderr") file.message += data.message;
    if (type !== "test:pass" && type !== "test:fail") continue;
    const { error, type: kind } = data.details;
    if (path.resolve(data.name) === key) {
      if (error) file.status = "failed";
    } else if (error ? error.failureType !== "subtestsFailed" : kind !== "suite") {
      const cause = error && (error.cause || error);
      file.assertionResults.push({
        fullName: titles.slice(0, data.nesting).concat(data.name).join(" "),
        status: data.skip || data.todo ? "pending" : error ? "failed" : "passed",
        failureMessages: cause ? [String(cause.stack || cause)] : [],
      });
    }
  }
  fs.writeFileSync(report, JSON.stringify({ testResults: [...files.values()] }));
};
