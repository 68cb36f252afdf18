// Passes Claude Code's events to one warm Python process, which makes every decision, and applies its answers.
// The protocol is described in token_budget_server/plugins/process.py.
//
// Every hook and every call on `$` crosses threads, at about a millisecond each. So an ordinary turn waits for Python
// only before a command, and before a request if a cap is set.

const COMMAND = ["token-budget"] // `token-budget install` writes an absolute path here.
const TIMEOUT_MS = 8_000
const SLOW_TIMEOUT_MS = 30_000
const SEND_CHARS = 1_000_000 // One send takes 4 MiB at most.
const IMAGE_CHARS = 4_000 // As text, about the tokens of the largest image.
const SHORT_CHARS = 2_000 // No result this short is worth an excerpt.
const REMEDY = "Run `token-budget install claude-code`."
const PERSON = ["composer", "bridge", "sdk"]

let child, session, lastAsk, awaited, isCapped, isOff, hasWarned, atStart, trigger, isInteractive, isStale
/** By agent id: the usage of its last reply, and when that was requested. */
const loops = new Map()
/** By agent id: the size of what was added to its history since then. */
const addedChars = new Map()
/** The arguments of the calls whose results are still to come, by id. */
const calls = new Map()

/** Resolves to undefined where Python failed. One question is open at a time. */
function ask($, event, fields, timeoutMs = isCapped ? SLOW_TIMEOUT_MS : TIMEOUT_MS) {
  const question = { event, session, ...fields }
  return (lastAsk = Promise.resolve(lastAsk).then(() => askTwice($, question, timeoutMs)))
}

async function askTwice($, question, timeoutMs) {
  if (isOff && !isCapped) return undefined
  let failure
  for (let attempt = 0; attempt < 2; attempt++) {
    try {
      const reply = await exchange($, { ...question, open_calls: [...calls.keys()] }, timeoutMs)
      isCapped = reply.is_capped
      isOff = false
      if (reply.notice) $.ui.log(reply.notice)
      return reply.answer
    } catch (error) {
      failure = error
      if (child) $.process.close({ token: child }).catch(() => {})
      child = undefined
    }
  }
  await turnOff($, failure).catch(() => {})
}

async function exchange($, question, timeoutMs) {
  const token = (child ??= (await $.process.open({ argv: [...COMMAND, "plugin", "claude-code"] })).token)
  const timeout = new Promise((_, reject) => (awaited = { since: Date.now(), timeoutMs, reject }))
  try {
    return await Promise.race([converse($, token, question), timeout])
  } catch (error) {
    await $.process.signal({ token, signal: "SIGKILL" }).catch(() => {})
    throw error
  } finally {
    awaited = undefined
  }
}

function everySecond($) {
  if (isStale) refresh($, "status").catch(() => {}) // Its reply also tells whether a cap has been set since.
  isStale = false
  if (awaited && Date.now() - awaited.since > awaited.timeoutMs)
    awaited.reject(new Error(`no answer in ${awaited.timeoutMs / 1000} s`))
}

async function converse($, token, question) {
  const line = JSON.stringify(question) + "\n"
  for (let start = 0, end; start < line.length; start = end) {
    end = start + SEND_CHARS + (line.codePointAt(start + SEND_CHARS - 1) > 0xffff ? 1 : 0)
    await $.process.send({ token, text: line.slice(start, end) })
  }
  let output = "", errors = ""
  while (!output.endsWith("\n")) {
    const piece = await $.process.read({ token })
    if (piece.exit) throw new Error(errors.trim().split("\n").at(-1) || "its process ended")
    if (piece.stream === "stdout") output += piece.text
    else errors += piece.text
  }
  return JSON.parse(output)
}

async function turnOff($, error) {
  isOff = true
  const effect = isCapped ? "No request is sent, since a cap is set" : "Off: nothing is compacted, shrunk or capped"
  if (!hasWarned) $.ui.log(`${effect} (${error.message}). ${REMEDY}`)
  hasWarned = true
  $.ui.status(undefined)
  await setTrigger($, undefined)
}

/** Without a trigger of ours, the variables go back to what they were. */
async function setTrigger($, wanted) {
  if (JSON.stringify(wanted) === JSON.stringify(trigger)) return
  const { window, percent } = (trigger = wanted) ?? atStart
  await $.env.set("CLAUDE_CODE_AUTO_COMPACT_WINDOW", window ?? undefined)
  await $.env.set("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", percent ?? undefined)
}

/** /clear and /resume change the conversation without a new `session.start`. */
async function identify($) {
  const [id, project, info] = await Promise.all([$.session.id(), $.session.root(), $.session.info()])
  if (id !== session?.id) loops.clear()
  session = { id, project, log: info.transcriptPath }
}

async function breakdown($) {
  const { gridRows, skills, ...rest } = (await $.session.usage({ breakdown: "summary" })).context.breakdown
  return rest
}

function charsOf(value) {
  return JSON.stringify(value, (key, item) => (item?.type === "base64" ? " ".repeat(IMAGE_CHARS) : item)).length
}

/** Updates the status entry, and the trigger if the config has changed. */
async function refresh($, event, fields) {
  const facts = { usage: await $.session.usage(), has_replied: loops.has(undefined), at_start: atStart }
  const answer = await ask($, event, { ...facts, ...fields })
  if (!answer) return
  if (isInteractive) $.ui.status(answer.status)
  await setTrigger($, answer.trigger)
}

/** Resolves to the reason why the request may not be sent, if there is one. */
async function refusal($, signal, agentId, model, isSummary) {
  const loop = loops.get(agentId)
  const size = loop
    ? { last_usage: loop.usage, idle_seconds: (Date.now() - loop.at) / 1000, chars: addedChars.get(agentId) ?? 0 }
    : { breakdown: await breakdown($), chars: charsOf(await $.session.messages({ agentId, as: "api" })) }
  while (!signal.aborted) {
    const usage = await $.session.usage()
    const answer = await ask($, "request", { agent: agentId, model, size, usage, is_summary: isSummary })
    if (!answer) return isCapped ? `token-budget: a cap is set and cannot be checked. ${REMEDY}` : undefined
    if (!answer.pause) return answer.refusal
    await $.process.run(answer.pause) // Unlike `$.clock.sleep`, it does not use up the hook's ten seconds.
  }
  return "token-budget: interrupted."
}

async function compact($, e, next) {
  await identify($)
  const plan = await ask($, "plan_compaction", { trigger: e.trigger })
  if (plan?.skip) return { skip: plan.skip }
  const model = loops.get(e.agentId)?.usage.model ?? (await $.session.model())
  const [sent, context] = await Promise.all([$.session.messages({ agentId: e.agentId, as: "api" }), breakdown($)])
  const summarize = async () => {
    const skip = await refusal($, next.signal, e.agentId, model, true)
    try {
      return skip ? { skip } : await next(e)
    } finally {
      await refresh($, "reply", { agent: e.agentId })
    }
  }
  if (!plan) return summarize()
  const own = plan.wants_summary ? await summarize() : undefined
  if (own?.skip && !own.skip.startsWith("token-budget")) return own // A PreCompact hook of the user's said no.
  const rows = e.messages.map(({ toolUses, toolResults, ...row }) => ({
    ...row,
    toolUses: toolUses.map(({ tool_use_id, tool, input }) => ({ tool_use_id, tool, input })),
    toolResults: toolResults?.map(({ tool_use_id, text, isError }) => ({ tool_use_id, text, isError })),
  }))
  const fields = { rows, sent, model, breakdown: context, focus: e.instructions, summarized: own?.messages }
  const answer = await ask($, "compact", { agent: e.agentId, ...fields }, SLOW_TIMEOUT_MS)
  if (!answer) return own ?? summarize()
  if (answer.skip) return answer
  const originals = new Map([...e.messages, ...(own?.messages ?? [])].map((row) => [row.handle, row]))
  const messages = answer.messages.map((row) => originals.get(row.handle) ?? row)
  return { messages, tokensBefore: own?.tokensBefore, tokensAfter: answer.tokensAfter, usage: own?.usage }
}

export function register(on) {
  on("session.start", async ($, e, next) => {
    $.clock.every(1_000, () => everySecond($))
    await $.env.set("TOKEN_BUDGET_MOD", "1") // The hook in hooks.json is for where this module may not run.
    await identify($)
    const window = await $.env.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW")
    const percent = await $.env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")
    atStart = { breakdown: await breakdown($), window, percent }
    isInteractive = e.isInteractive
    await refresh($, "status")
    return next(e)
  })

  on("prompt.submit", async ($, e, next) => {
    await identify($)
    if (e.command || !PERSON.includes(e.origin.kind)) return next(e)
    const answer = await ask($, "prompt", { text: e.text, usage: await $.session.usage() })
    if (!answer) return next(e)
    // The terminal leaves a dropped prompt in the input box.
    if (isInteractive) $.clock.after(100, () => $.prompt.fill({ text: "" }))
    await refresh($, "status")
    return { drop: answer.text }
  })

  on("turn.step", async function* ($, e, next) {
    const { agentId, turnId, index } = e
    const isChecked = isCapped || index === 0
    if (index === 0) await identify($)
    isStale = !isChecked
    const answer = isChecked && (await refusal($, next.signal, agentId, e.model, false))
    if (answer) {
      yield { kind: "text", index: 0, text: answer }
      yield { kind: "stop", stopReason: "end_turn", usage: null }
      return { turnId, index, answer, toolUses: [], stopReason: "end_turn", usage: null }
    }
    const at = Date.now()
    addedChars.delete(agentId)
    let result
    try {
      result = yield* next(e)
      if (result.usage) loops.set(agentId, { usage: result.usage, at })
      return result
    } finally {
      if (isChecked || !result?.toolUses.length) refresh($, "reply", { agent: agentId }).catch(() => {})
    }
  })

  on("session.compact", async ($, e, next) => {
    const result = await compact($, e, next)
    if (result.messages) loops.delete(e.agentId)
    await refresh($, "status")
    return result
  })

  on("tool.run", { tool: /^(Bash$|PowerShell$|mcp__)/ }, async ($, e, next) => {
    const { tool, tool_use_id, agentId, ...input } = e
    calls.set(tool_use_id, input)
    if (tool === "Bash") await ask($, "command", { call: tool_use_id })
    return next(e)
  })

  on("session.append", { door: /^(?!response$|queue$|notice$)/ }, async ($, e, next) => {
    const result = e.message.content.find((block) => calls.has(block.tool_use_id))
    const input = calls.get(result?.tool_use_id), model = loops.get(e.agentId)?.usage.model
    const shown = JSON.stringify(result?.content) ?? ""
    const isLong = shown.length > SHORT_CHARS || shown.includes(" saved to") // A notice may stand for a long result.
    const answer = isLong && (await ask($, "result", { tool: e.origin.tool, input, result, model }, SLOW_TIMEOUT_MS))
    calls.delete(result?.tool_use_id)
    const content = e.message.content.map((block) => (answer && block === result ? answer : block))
    if (e.message.role) addedChars.set(e.agentId, (addedChars.get(e.agentId) ?? 0) + charsOf(content))
    return next(answer ? { ...e, message: { ...e.message, content } } : e)
  })

  // The terminal would draw a compaction's notes in full, as if the person had typed them.
  on("ui.render", { component: "UserMessage", props: { text: /^\[Compacted: /, isExpanded: false } }, ($, e, next) =>
    next({ ...e, props: { ...e.props, text: `${e.props.text.split(/[;.\]]/)[0]}] (ctrl+o to expand)` } }),
  )

  on("tool.check", { tool: "mcp__plugin_token-budget_token-budget__recall" }, async ($, e, next) => {
    const verdict = await next(e)
    const isOnlyTheDefault = !(verdict.rule || verdict.hook || verdict.plugin || verdict.setting || e.ceiling)
    return verdict.decision === "ask" && isOnlyTheDefault ? { decision: "allow" } : verdict
  })

  on("command.run", { command: /^token-budget:(cap|context|spend)$/ }, async ($, e) => {
    await identify($)
    const fields = { name: e.command.split(":")[1], words: e.args, is_person: PERSON.includes(e.origin.kind) }
    const facts = { usage: await $.session.usage(), breakdown: await breakdown($) }
    const answer = await ask($, "slash_command", { ...fields, ...facts }, SLOW_TIMEOUT_MS)
    await refresh($, "status")
    return { text: answer?.text ?? "That failed, and nothing was changed.", isTextDisplayOnly: true }
  })
}
