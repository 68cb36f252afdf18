// Passes Cline's events to one warm Python process, which makes every decision, and applies its answers.
// The protocol is described in token_budget_server/plugins/process.py.
//
// Cline gives a hook 3 seconds, and a message builder 60. The builder cannot stop a request and is not told whose it is,
// but it usually runs just before `beforeModel`, so any long wait is done there.
import { spawn } from "node:child_process"
import { writeSync } from "node:fs"
import { createInterface } from "node:readline"
import { setTimeout as sleep } from "node:timers/promises"

const COMMAND = ["token-budget"] // `token-budget install` writes an absolute path here.
const TIMEOUT_MS = 10_000
const HOOK_MS = 2_500
const BUILDER_MS = 55_000
const SHORT_CHARS = 2_000 // No result this short is worth an excerpt.
const UNCHECKED = "A cap is set and could not be checked. If this goes on, run `token-budget install cline`"

let child, session, lastAsk, isCapped, isOff, hasWarned, hasShown, cutTimeoutMs
let costUsd = 0
const notices = []
/** By the id of a request's last message, until its reply: why it may not be sent, or undefined. */
const refusals = new Map()
/** By agent id: new messages for the start of its history, how many stored ones they stand for, and the id of the last. */
const cuts = new Map()

function start() {
  const process = spawn(COMMAND[0], [...COMMAND.slice(1), "plugin", "cline"], { stdio: "pipe" })
  const started = { process, lines: createInterface({ input: process.stdout })[Symbol.asyncIterator](), agents: new Map() }
  started.ended = new Promise((resolve) => process.on("error", resolve).on("close", resolve))
  process.stdin.on("error", () => {})
  process.stderr.on("data", (data) => (started.errors = String(data).trim().split("\n").at(-1)))
  return started
}

/** Resolves to undefined where Python failed. `fields` may be a function, since a new process knows no history. */
function ask(event, fields, timeoutMs = TIMEOUT_MS) {
  return (lastAsk = Promise.resolve(lastAsk).then(() => askTwice(event, fields, timeoutMs)))
}

async function askTwice(event, fields, timeoutMs) {
  if (isOff && !isCapped) return undefined
  let failure
  for (let attempt = 0; attempt < 2; attempt++) {
    try {
      child ??= start()
      const reply = await exchange({ event, session, ...(typeof fields === "function" ? fields() : fields) }, timeoutMs)
      isCapped = reply.is_capped
      isOff = false
      if (reply.notice) notices.push(reply.notice)
      return reply.answer
    } catch (error) {
      failure = error
      stop()
    }
  }
  isOff = true
  if (hasWarned || isCapped) return undefined // Under a cap, the refusal says it.
  notices.push(`Off: nothing is compacted, shrunk or capped (${failure.message}). Run \`token-budget install cline\``)
  hasWarned = true
}

async function exchange(question, timeoutMs) {
  const asked = child
  asked.process.stdin.write(JSON.stringify(question) + "\n")
  const line = await within(timeoutMs, Promise.race([asked.lines.next(), asked.ended]))
  if (line?.value) return JSON.parse(line.value)
  throw new Error(line === undefined ? `no answer in ${timeoutMs / 1000} s` : (line?.message ?? asked.errors ?? "its process ended"))
}

function within(ms, work) {
  let timer
  return Promise.race([work, new Promise((resolve) => (timer = setTimeout(resolve, ms)))]).finally(() => clearTimeout(timer))
}

/** Of a plugin's texts, Cline shows only its first error. So the first call throws. */
function show(text) {
  if (hasShown) return void writeSync(2, `token-budget: ${text}.\n`)
  hasShown = true
  throw new Error(text)
}

function stop() {
  child?.process.kill("SIGKILL")
  child = undefined
}

/** Only what this process has not been told yet. */
function news({ agentId, parentAgentId }, { messages, systemPrompt, tools }) {
  const known = child.agents.get(agentId)
  let start = 0
  while (start < messages.length && known?.ids[start] === messages[start].id) start++
  child.agents.set(agentId, { ids: messages.map((message) => message.id), systemPrompt })
  const preamble = known?.systemPrompt === systemPrompt ? undefined : { system: systemPrompt, tools }
  return { agent: agentId, is_main: !parentAgentId, start, messages: messages.slice(start), preamble, cost_usd: costUsd }
}

async function refusalOf(messages, ms) {
  const deadline = Date.now() + ms, index = messages.findLastIndex((message) => message.metrics)
  const { metrics, modelInfo } = messages[index] ?? {}
  const fields = { request: messages.at(-1).id, metrics, modelInfo, chars: JSON.stringify(messages.slice(index + 1)).length }
  for (;;) {
    const answer = await within(deadline - Date.now(), ask("request", () => ({ ...fields, cost_usd: costUsd })))
    if (!answer) return isCapped ? UNCHECKED : undefined
    if (!answer.is_busy || Date.now() + 500 > deadline) return answer.refusal
    await sleep(250)
  }
}

async function build(messages) {
  if (!messages.at(-1)?.id) return undefined // Cline calls it again after `beforeModel`, without the ids.
  const refusal = await refusalOf(messages, BUILDER_MS)
  refusals.set(messages.at(-1).id, refusal)
  if (refusal) show(refusal)
  // Cline only measures this result, to decide on a compaction of its own. What was cut must not count.
  const lasts = new Set([...cuts.values()].map((cut) => cut.last))
  const start = messages.findIndex((message) => lasts.has(message.id))
  return start > 0 ? messages.slice(start) : undefined
}

function release({ messages }) {
  for (const { id } of messages) if (refusals.delete(id) && isCapped) ask("reply", { request: id, cost_usd: costUsd })
}

export default {
  name: "token-budget",
  manifest: { capabilities: ["hooks", "messageBuilders"] },

  setup(api, context) {
    session = { id: context.session.sessionId, project: context.cwd }
    ask("start", {}).then((answer) => (cutTimeoutMs = answer?.cut_timeout_ms))
    context.onDispose?.(() => within(HOOK_MS, lastAsk).then(stop))
    api.registerMessageBuilder({ name: "token-budget", build })
  },

  hooks: {
    async beforeModel({ snapshot, request }) {
      const deadline = Date.now() + HOOK_MS, { messages } = request, { id } = snapshot.messages.at(-1)
      if (!refusals.has(id)) refusals.set(id, await refusalOf(snapshot.messages, HOOK_MS))
      const reason = refusals.get(id)
      if (reason && snapshot.parentAgentId) notices.push(reason)
      if (reason) return { stop: true, reason }
      // A cut that takes too long is used from the next request on.
      const cutting = ask("history", () => news(snapshot, request), cutTimeoutMs).then((answer) => {
        if (answer) cuts.set(snapshot.agentId, { ...answer, last: messages[answer.rest - 1]?.id })
      })
      await within(deadline - Date.now(), cutting)
      const cut = cuts.get(snapshot.agentId)
      if (cut?.rest && messages[cut.rest - 1]?.id === cut.last) return { messages: [...cut.head, ...messages.slice(cut.rest)] }
    },

    afterModel({ snapshot, assistantMessage }) {
      costUsd += assistantMessage.metrics?.cost ?? 0
      release(snapshot)
      if (notices.length) show(notices.splice(0).join(" "))
    },

    afterRun({ snapshot }) {
      release(snapshot)
    },

    async afterTool({ toolCall, result }) {
      if (JSON.stringify(result).length <= SHORT_CHARS) return undefined
      const answer = await within(HOOK_MS, ask("result", { tool: toolCall.toolName, input: toolCall.input, result }))
      return answer && { result: { ...result, output: answer.output } }
    },
  },
}
