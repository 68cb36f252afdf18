// Passes Cline's events to one warm Python process, which makes every decision, and applies its answers.
// The protocol is described in token_budget_server/plugins/process.py.
//
// Cline gives a hook 3 seconds and a message builder 60. So the work is done in the builder, which runs before each
// request's `beforeModel`, and that hook only carries out a refusal.
import { spawn } from "node:child_process"
import { createInterface } from "node:readline"
import { setTimeout as sleep } from "node:timers/promises"

const COMMAND = ["token-budget"] // `token-budget install` writes an absolute path here.
const TIMEOUT_MS = 10_000
const HOOK_MS = 2_000
const BUILDER_MS = 55_000

let child, session, lastAsk, isCapped, isOff, hasWarned, refusal, preamble
let costUsd = 0, requestTimeoutMs
const notices = []
/** The ids of the last messages of the requests in flight, which name their reservations. */
const inFlight = new Set()

function start() {
  const process = spawn(COMMAND[0], [...COMMAND.slice(1), "plugin", "cline"], { stdio: "pipe" })
  const started = { process, lines: createInterface({ input: process.stdout })[Symbol.asyncIterator](), loops: new Map() }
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
  if (!hasWarned) notices.push(`Off: nothing is compacted, shrunk or capped (${failure.message}). Run \`token-budget install cline\``)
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

function stop() {
  child?.process.kill("SIGKILL")
  child = undefined
}

/** Only the messages that Python has not seen. An agent is known by its first message. */
function news(messages) {
  const known = child.loops.get(messages[0].id) ?? []
  let start = 0
  while (start < messages.length && known[start] === messages[start].id) start++
  child.loops.set(messages[0].id, messages.map((message) => message.id))
  const fields = { loop: messages[0].id, start, messages: messages.slice(start), cost_usd: costUsd }
  if (child.preamble !== preamble) fields.preamble = child.preamble = preamble
  return fields
}

async function prepare(messages, deadline) {
  const agent = messages.at(-1).id
  await lastAsk
  while (Date.now() < deadline) {
    const answer = await ask("request", () => ({ ...news(messages), agent }), requestTimeoutMs)
    if (!answer?.is_busy) return answer
    await sleep(250)
  }
}

async function build(messages) {
  if (!messages[0]?.id) return undefined // Cline calls it again after `beforeModel`, without the ids.
  const answer = await within(BUILDER_MS, prepare(messages, Date.now() + BUILDER_MS))
  refusal = answer ? answer.refusal : isCapped && "A cap is set and cannot be checked. Run `token-budget install cline`"
  if (refusal) throw new Error(refusal) // An error is the only text of a plugin's that Cline shows.
  inFlight.add(messages.at(-1).id)
  return answer?.head && [...answer.head, ...messages.slice(answer.rest)]
}

function release({ messages }) {
  for (const { id } of messages) if (inFlight.delete(id)) ask("reply", { agent: id, cost_usd: costUsd })
}

export default {
  name: "token-budget",
  manifest: { capabilities: ["hooks", "messageBuilders"] },

  setup(api, context) {
    session = { id: context.session.sessionId, project: context.cwd }
    ask("start", {}).then((answer) => (requestTimeoutMs = answer?.request_timeout_ms))
    context.onDispose?.(() => within(HOOK_MS, lastAsk).then(stop))
    api.registerMessageBuilder({ name: "token-budget", build })
  },

  hooks: {
    beforeModel({ snapshot, request }) {
      if (!snapshot.parentAgentId && request.systemPrompt !== preamble?.system)
        preamble = { system: request.systemPrompt, tools: request.tools }
      return refusal ? { stop: true, reason: refusal } : undefined
    },

    afterModel({ snapshot, assistantMessage }) {
      costUsd += assistantMessage.metrics?.cost ?? 0
      release(snapshot)
      if (notices.length) throw new Error(notices.splice(0).join(" "))
    },

    afterRun({ snapshot }) {
      release(snapshot)
    },

    async afterTool({ toolCall, result }) {
      const answer = await within(HOOK_MS, ask("result", { tool: toolCall.toolName, input: toolCall.input, result }))
      return answer && { result: { ...result, output: answer.output } }
    },
  },
}
