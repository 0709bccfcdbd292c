// Writes a heap snapshot when ortdiff asks for one, by making the file PID.wanted in ORTDIFF_SNAPSHOTS.
// A snapshot has no names for a function's variables, nor for those of a module with a top-level await. So
// the debugger stops once at each line of the program's own code, and notes the objects that they refer to.
const fs = require("node:fs");
const inspector = require("node:inspector");
const v8 = require("node:v8");

const MOST_LINES = 5000;
const NOTE = "function (key) { process[Symbol.for('ortdiff')][key] = this; }";

class OrtdiffVariables {} // each key is a variable's name, a space, and its scope

function noteVariables() {
  const noted = (process[Symbol.for("ortdiff")] = new OrtdiffVariables());
  const session = new inspector.Session();
  let linesLeft = MOST_LINES;

  function ask(method, parameters) {
    let answer = {};
    session.post(method, parameters, (error, result) => (answer = result ?? {})); // at once, on this thread
    return answer;
  }

  session.connect();
  session.on("Debugger.scriptParsed", ({ params: { url, scriptId, endLine } }) => {
    if (!/^(file:|\/)/.test(url) || url.includes("/node_modules/") || url.includes(__dirname)) return;
    for (let lineNumber = 0; lineNumber <= endLine && linesLeft-- > 0; lineNumber++) {
      ask("Debugger.setBreakpoint", { location: { scriptId, lineNumber } });
    }
  });
  session.on("Debugger.paused", ({ params: { callFrames, hitBreakpoints } }) => {
    for (const { type, object, startLocation } of callFrames[0].scopeChain) {
      if (type === "global") continue;
      for (const { name, value } of ask("Runtime.getProperties", { objectId: object.objectId }).result ?? []) {
        const key = `${name} ${JSON.stringify(startLocation)}`;
        if (value?.type !== "object" || !value.objectId || key in noted) continue;
        ask("Runtime.callFunctionOn", { objectId: value.objectId, functionDeclaration: NOTE, arguments: [{ value: key }] });
      }
    }
    for (const breakpointId of hitBreakpoints ?? []) ask("Debugger.removeBreakpoint", { breakpointId });
    ask("Debugger.resume");
  });
  ask("Debugger.enable");
}

if (require("node:worker_threads").isMainThread) {
  const base = `${process.env.ORTDIFF_SNAPSHOTS}/${process.pid}`;
  noteVariables();
  setInterval(() => {
    if (!fs.existsSync(`${base}.wanted`)) return;
    v8.writeHeapSnapshot(`${base}.snapshot`);
    fs.unlinkSync(`${base}.wanted`);
  }, 20).unref();
}
