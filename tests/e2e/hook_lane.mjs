// Fires OMC's own subagent hooks for some agents, and notes what they meet on disk.
// Several of these race each other and omcd. One process serves many hooks, so that they come
// far more often than if node had to start for each.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const { tracker, tracking, lock, replay, log, payload, names, metas } = JSON.parse(process.argv[2]);
const real = { ...fs };
const logFile = fs.openSync(log, "a");
let holds = false, met = [], vanished = false, hasFlushed = false;

const note = (entry) => real.writeSync(logFile, `${JSON.stringify(entry)}\n`);
const pidIn = (text) => Number(String(text).match(/\d+/)?.[0] ?? 0);
const holder = () => { try { return pidIn(real.readFileSync(lock)); } catch { return null; } };

// All that omcd must leave as it is: which agents there are, and how the live ones stand.
function agentsIn(text) {
  try {
    return JSON.parse(text).agents.map((a) => (a.agent_id[0] === "g" ? a.agent_id : a.agent_id + a.status)).join();
  } catch { return "torn"; }
}

function watch(name, onSuccess, onError) {
  fs[name] = (...given) => {
    let result;
    try { result = real[name](...given); } catch (error) { onError(error, ...given); throw error; }
    onSuccess(result, ...given);
    return result;
  };
}

const refused = (error, path) => path === lock && error.code === "EEXIST" && met.push(holder());
watch("openSync", (_, path, flags) => { holds ||= path === lock && (flags & fs.constants.O_EXCL) > 0; }, refused);
watch("writeFileSync", (_, path, text) => {
  holds ||= path === lock;
  if (path === tracking) { note({ wrote: agentsIn(text) }); hasFlushed = true; }
}, refused);
watch("readFileSync", (text, path) => {
  if (path === lock) met.push(pidIn(text));
  if (path === tracking && holds) note({ read: agentsIn(text) });
}, (_, path) => { vanished ||= path === lock; });
fs.unlinkSync = (path) => {
  // `judged` is whose lock this hook took for abandoned. A hook that is releasing has judged none.
  const judged = holds ? null : met.at(-1);
  if (path === lock && !(holds && holder() === process.pid)) note({ broke: holder(), judged });
  if (path === lock) holds = false;
  real.unlinkSync(path);
};
syncBuiltinESMExports();
const hooks = await import(tracker);

async function fire(event, name) {
  await sleep(60); // Longer than a waiting hook's pause between tries, or that would starve.
  met = []; vanished = hasFlushed = false;
  await hooks[`processSubagent${event}`]({ ...payload, hook_event_name: `Subagent${event}`, agent_id: name });
  const taken = new RegExp(`"agent":"${name}".*"event":"agent_${event.toLowerCase()}"`);
  if (!taken.test(real.readFileSync(replay, "utf8"))) return note({ dropped: name, met, vanished });
  // A hook's process lives until its write, which OMC puts off by 100 ms.
  for (let waited = 0; !hasFlushed && waited < 100; waited++) await sleep(20);
  if (!hasFlushed) note({ dropped: name, met, vanished: false });
}

for (const name of names) {
  await fire("Start", name);
  if (name[0] === "g") real.writeFileSync(`${metas}/agent-${name}.meta.json`, '{"finished": true}');
  else await fire("Stop", name);
}
