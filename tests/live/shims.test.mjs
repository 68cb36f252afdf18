// The two shims, each against a stand-in for its client and a scripted process in the place of Python.
import assert from "node:assert/strict"
import { spawn } from "node:child_process"
import { on as events } from "node:events"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { test } from "node:test"

/** `reply` is run in the process. It takes an event and how many came before, and gives a line or "exit". */
async function load(t, path, reply) {
  const folder = mkdtempSync(join(tmpdir(), "shim-")), log = join(folder, "events")
  t.after(() => rmSync(folder, { recursive: true }))
  writeFileSync(log, "")
  const script = `const fs = require("fs"), log = ${JSON.stringify(log)}
    require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
      const count = fs.readFileSync(log, "utf8").split("\\n").length - 1
      fs.appendFileSync(log, line + "\\n")
      const reply = (${reply})(JSON.parse(line), count)
      if (reply === "exit") process.exit(1)
      console.log(JSON.stringify(reply))
    })`
  const source = readFileSync(new URL(`../../plugin/${path}`, import.meta.url), "utf8")
  const text = source.replace('["token-budget"]', () => JSON.stringify([process.execPath, "-e", script]))
  const shim = await import(`data:text/javascript,${encodeURIComponent(text)}`)
  return { shim, received: () => readFileSync(log, "utf8").trim().split("\n").map(JSON.parse) }
}

async function claudeCode(t, reply) {
  const { shim, received } = await load(t, "hooks/mod.js", reply)
  const hooks = {}, env = {}, logged = [], pauses = []
  shim.register((event, ...rest) => (hooks[event] = rest.at(-1)))
  const $ = {
    clock: { every() {} },
    env: { get: async (name) => env[name], set: async (name, value) => (env[name] = value) },
    ui: { log: (text) => logged.push(text), status() {} },
    session: {
      id: async () => "id", root: async () => "/project", model: async () => "model", messages: async () => [],
      info: async () => ({}), usage: async () => ({ context: { breakdown: {} } }),
    },
    process: {
      async open({ argv }) {
        const child = spawn(argv[0], argv.slice(1))
        child.stdin.on("error", () => {})
        child.stdout.setEncoding("utf8").on("data", (text) => child.emit("piece", { stream: "stdout", text }))
        child.on("close", () => child.emit("piece", { exit: {} }))
        t.after(() => child.kill())
        return { token: { child, pieces: events(child, "piece") } }
      },
      async send({ token, text }) {
        assert.ok(Buffer.byteLength(text) <= 4 * 2 ** 20)
        token.child.stdin.write(text)
      },
      read: async ({ token }) => (await token.pieces.next()).value[0],
      signal: async ({ token }) => token.child.kill(),
      close: async () => {},
      run: async (argv) => pauses.push(argv),
    },
  }
  const raise = (event, e, next) => hooks[event]($, e, Object.assign(next, { signal: {} }))
  async function step() {
    const chunks = []
    for await (const chunk of raise("turn.step", { index: 0 }, async function* () { yield { text: "sent" }; return { toolUses: [] } })) chunks.push(chunk)
    await raise("tool.run", { tool: "Bash" }, () => {}) // Queues behind what the step left running.
    return chunks[0].text
  }
  return { raise, step, env, logged, pauses, received }
}

const ROW = { role: "user", text: "Hello", toolUses: [], handle: "old" }
const SUMMARY = { role: "user", text: "Summary", toolUses: [], handle: "new" }

test("Claude Code: a request waits while the cap is busy, and is not sent once it is refused", async (t) => {
  const client = await claudeCode(t, (_, count) => ({ answer: count < 2 ? { pause: ["sleep"] } : { refusal: "No." } }))
  assert.equal(await client.step(), "No.")
  assert.equal(client.pauses.length, 2)
})

test("Claude Code: a lost process gives the trigger back, and is told once", async (t) => {
  const client = await claudeCode(t, (_, count) => (count === 0 ? { answer: { trigger: { window: "1", percent: "2" } } } : "exit"))
  const trigger = () => [client.env.CLAUDE_CODE_AUTO_COMPACT_WINDOW, client.env.CLAUDE_AUTOCOMPACT_PCT_OVERRIDE]
  client.env.CLAUDE_CODE_AUTO_COMPACT_WINDOW = "300000"
  await client.raise("session.start", {}, () => {})
  assert.deepEqual(trigger(), ["1", "2"])
  assert.deepEqual([await client.step(), await client.step()], ["sent", "sent"])
  assert.deepEqual(trigger(), ["300000", undefined])
  assert.equal(client.logged.length, 1)
})

test("Claude Code: under a cap, a lost process stops requests and summaries until it is back", async (t) => {
  const client = await claudeCode(t, (_, count) => (count < 1 || count > 20 ? { is_capped: true, answer: {} } : "exit"))
  await client.raise("session.start", {}, () => {})
  assert.match(await client.step(), /cannot be checked/)
  assert.match((await client.raise("session.compact", { messages: [] }, assert.fail)).skip, /cannot be checked/)
  const later = [await client.step(), await client.step(), await client.step(), await client.step()]
  assert.equal(later.at(-1), "sent")
})

test("Claude Code: a failed cut keeps the summary that was paid for", async (t) => {
  const client = await claudeCode(t, (e) => (e.event === "compact" ? {} : { answer: { wants_summary: true } }))
  let summaries = 0
  const result = await client.raise("session.compact", { messages: [ROW] }, () => (summaries++, { messages: [SUMMARY] }))
  assert.deepEqual([result.messages, summaries], [[SUMMARY], 1])
})

test("Claude Code: a PreCompact hook's refusal stands", async (t) => {
  const client = await claudeCode(t, () => ({ answer: { wants_summary: true, messages: [] } }))
  assert.deepEqual(await client.raise("session.compact", { messages: [ROW] }, () => ({ skip: "No" })), { skip: "No" })
})

test("Claude Code: a history of many megabytes arrives whole, and handles become their rows", async (t) => {
  const client = await claudeCode(t, () => ({ answer: { messages: [{ handle: "old" }] } }))
  for (const start of ["", "x"]) {
    const row = { ...ROW, text: start + "😀".repeat(1_200_000) }
    const result = await client.raise("session.compact", { messages: [row] }, assert.fail)
    assert.equal(result.messages[0], row)
    assert.ok(client.received().findLast((event) => event.rows).rows[0].text === row.text)
  }
})

async function cline(t, reply) {
  const { shim, received } = await load(t, "cline/token-budget.js", reply)
  let build
  shim.default.setup({ registerMessageBuilder: (builder) => ({ build } = builder) }, { session: {}, onDispose: (end) => t.after(end) })
  const { hooks } = shim.default
  const listed = (ids) => ids.map((id) => ({ id }))
  const beforeModel = (...ids) => hooks.beforeModel({ snapshot: { messages: listed(ids) }, request: { messages: listed(ids) } })
  return { build: (...ids) => build(listed(ids)), beforeModel, hooks, received }
}

test("Cline: only new messages are passed on, and all of them to a new process", async (t) => {
  const client = await cline(t, (_, count) => (count === 6 ? "exit" : { answer: { head: [{ id: "note" }], rest: 2 } }))
  await client.beforeModel("a", "b")
  assert.deepEqual(await client.beforeModel("a", "b", "c"), { messages: [{ id: "note" }, { id: "c" }] })
  await client.beforeModel("a", "b", "c", "d")
  const histories = client.received().filter(({ event }) => event === "history")
  assert.deepEqual(histories.map((event) => [event.start, event.messages.length]), [[0, 2], [2, 1], [3, 1], [0, 4]])
})

test("Cline: after a failure the last cut stands, unless the past has changed", async (t) => {
  const client = await cline(t, (_, count) => (count < 3 ? { answer: { head: [{ id: "note" }], rest: 2 } } : {}))
  await client.beforeModel("a", "b")
  assert.equal((await client.beforeModel("a", "b", "c")).messages[0].id, "note")
  assert.equal(await client.beforeModel("x", "y", "z"), undefined)
})

test("Cline: a request waits while the cap is busy, and a refusal is shown and stops it", async (t) => {
  const client = await cline(t, (_, count) => ({ answer: { is_busy: count < 2, refusal: count < 2 ? "Busy" : "No" } }))
  await assert.rejects(client.build("a"), /No/)
  assert.equal((await client.beforeModel("a")).stop, true)
})

for (const isCapped of [false, true])
  test(`Cline: a lost process ${isCapped ? "stops work under a cap" : "changes nothing"}, and is told once`, async (t) => {
    const client = await cline(t, `(_, count) => (count ? "exit" : { is_capped: ${isCapped} })`)
    const afterModel = () => client.hooks.afterModel({ snapshot: { messages: [] }, assistantMessage: {} })
    assert.equal(await client.build("a").catch(() => "refused"), isCapped ? "refused" : undefined)
    assert.equal(Boolean(await client.beforeModel("a")), isCapped)
    if (!isCapped) assert.throws(afterModel, /Off/)
    await client.build("a").catch(() => {})
    afterModel()
  })
