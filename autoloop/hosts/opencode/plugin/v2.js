// The hooks of OpenCode 2.x.

import { Bridge, COPIES, quietly, useTool } from "./bridge.js"
import { announce, mapBackwards, trimImages } from "./requests.js"
import { COMMAND, SETTINGS, standsDown } from "./settings.js"

const RELOAD_MS = 1_000
const ALLOWANCE_FRAME = '"codex.rate_limits"'
const ALLOWANCE_HEADER = /^(x-codex-(primary|secondary)|anthropic-ratelimit-unified)-/

/** 1.x calls this too, with a context that has no sessions. */
export async function setup(/** @type {any} */ ctx) {
  if (typeof ctx.session?.hook !== "function" || standsDown()) return undefined
  const { directory, project } = ctx.location
  const schema = { type: "object", additionalProperties: true }
  const methods = { say: { input: schema, output: schema } }
  const say = async (/** @type {object} */ word) => {
    COPIES.get(directory)?.at(-1)?.tell("screen", word)
    return {}
  }
  const events = { show: { schema }, draw: { schema } }
  const rpc = await ctx.rpc.register({ id: "autoloop", methods, events }, { say })
  let reloadFor = ""
  const bridge = new Bridge(2, directory, {
    call: ({ domain, method, input }) => ctx[domain][method](input),
    about: () => ({ version: ctx.app.version, canJudge: Boolean(ctx.experimental.generate) }),
    reloadFor: (sessionID) => (reloadFor = sessionID),
    lastStep: async (input) =>
      (await ctx.session.context(input))
        .filter((/** @type {any} */ { type }) => type === "assistant" || type === "compaction")
        .slice(-1),
    // The context can run to megabytes, and the child needs only its end.
    messagesFrom: async ({ sessionID, id }) => {
      const messages = await ctx.session.context({ sessionID })
      return messages.slice(Math.max(0, messages.findLastIndex((/** @type {any} */ m) => m.id === id)))
    },
    generate: async (input) => (await ctx.experimental.generate.text(input)).text,
    // The rest of a model's entry has the provider's key.
    models: async () =>
      (await ctx.model.list()).data.map((/** @type {any} */ { providerID, id, cost }) => ({
        providerID,
        id,
        cost,
      })),
    draw: (drawing) => rpc.events.emit("draw", drawing),
    toast: (toast) => rpc.events.emit("show", { ...toast, directory }),
  })
  await ctx.command.transform((/** @type {any} */ editor) => {
    for (const { name, description } of SETTINGS.commands) {
      const execute = async (/** @type {any} */ input) => {
        await bridge.leader?.command("command", { ...input, name })
      }
      editor.add({ name, description, execute })
    }
  })
  await ctx.tool.transform((/** @type {any} */ editor) => {
    for (const { name, description, arguments: properties } of SETTINGS.tools) {
      const execute = async (/** @type {unknown} */ input, /** @type {any} */ context) => {
        const { sessionID, agent, messageID, id } = context
        const source = { type: "tool", messageID, id }
        const ask = (/** @type {string[]} */ resources) =>
          ctx.permission.assert({ sessionID, agent, action: name, resources, save: [], source })
        return { content: await useTool(bridge, { tool: name, input, sessionID, agent }, ask) }
      }
      const input = { type: "object", properties }
      editor.add({ name, description, input, options: { codemode: false }, execute })
    }
  })
  await ctx.tool.hook("execute.before", (/** @type {any} */ { tool, sessionID, input }) =>
    quietly(() => bridge.insist("anyTool", { tool, sessionID, input })),
  )
  // `opencode run` and `--prompt` send a command as plain text.
  await ctx.session.hook("prompt", async (/** @type {any} */ event) => {
    if (bridge.leader !== bridge || !COMMAND.test(event.prompt.text)) return
    const reply = await bridge.command("prompt", event)
    if (!reply?.text) throw new Error("autoloop has answered this command")
    event.prompt.text = reply.text
  })
  await ctx.session.hook("experimental.idle", (/** @type {any} */ event) =>
    quietly(() => bridge.ask("idle", event)),
  )
  await ctx.permission.hook("evaluate", (/** @type {any} */ event) =>
    quietly(async () => {
      if (event.action === SETTINGS.asks && event.effect === "allow") event.effect = "ask"
      if (event.action === "question") Object.assign(event, await bridge.insist("question", event))
    }),
  )
  /** @type {Promise<unknown> | undefined} */
  let watching
  const changeRequest = async (/** @type {any} */ event, isSummary = false) => {
    const { sessionID, system, messages, tools } = event
    const changes = await announce(bridge, sessionID, { system, messages, tools }, isSummary)
    // Only once there is a loop, as the host then passes every response through the plugin.
    if (changes.wantsResponses) await (watching ??= quietly(() => watchResponses(ctx, bridge)))
    trimImages(messages, changes, trimMessage2)
    const { text } = changes
    const at = messages.findIndex((/** @type {any} */ message) => message.role === "user")
    if (text && at >= 0) messages[at] = withText(messages[at], text)
  }
  await ctx.session.hook("context", (/** @type {any} */ event) => quietly(() => changeRequest(event)))
  await ctx.session.hook("compaction", (/** @type {any} */ event) =>
    quietly(async () => {
      await changeRequest(event, true)
      // The summary is asked for in the conversation itself, which has the task and the rules.
      await bridge.insist("compacting", { sessionID: event.sessionID })
    }),
  )
  const stop = new AbortController()
  void forwardEvents(ctx, bridge, stop.signal)
  bridge.startIfLooping([directory, project.directory])
  return () => {
    stop.abort()
    bridge.dispose()
    // The host unloads an idle project, waiting loop and all. Any command loads it again.
    const reload = () => ctx.session.command({ sessionID: reloadFor, name: "", text: "" })
    if (reloadFor) setTimeout(() => void quietly(reload), RELOAD_MS).unref()
  }
}

/** Passes on what a provider tells of a subscription's allowance: in headers, or in a frame. */
async function watchResponses(/** @type {any} */ ctx, /** @type {Bridge} */ bridge) {
  const tell = (/** @type {any} */ { sessionID, model, kind }, /** @type {object} */ told) => {
    if (kind === "primary") bridge.tell("response", { sessionID, providerID: model.providerID, ...told })
  }
  await ctx.session.hook("http.response", (/** @type {any} */ event) =>
    quietly(async () => {
      const headers = [...event.response.headers].filter(([name]) => ALLOWANCE_HEADER.test(name))
      if (event.response.ok) tell(event, { headers: Object.fromEntries(headers) })
    }),
  )
  await ctx.session.hook("experimental.ws.receive", (/** @type {any} */ event) =>
    quietly(async () => {
      if (event.frame.includes(ALLOWANCE_FRAME)) tell(event, { frame: JSON.parse(event.frame) })
    }),
  )
}

function withText(/** @type {any} */ message, /** @type {string} */ text) {
  return { ...message, content: [...message.content, { type: "text", text }] }
}

function forwardEvents(
  /** @type {any} */ ctx,
  /** @type {Bridge} */ bridge,
  /** @type {AbortSignal} */ signal,
) {
  const ofSessions = ["succeeded", "failed", "interrupted"].map((end) => `execution.${end}`)
  ofSessions.push("inbox.enqueued", "deleted", "step.ended", "compaction.ended", "retry.scheduled")
  const types = ofSessions.map((type) => `session.${type}`)
  types.push("permission.asked", "permission.replied")
  types.push("form.created", "form.replied", "form.cancelled")
  return quietly(async () => {
    for await (const event of ctx.event.subscribe({ types, signal })) {
      if (types.includes(event.type)) bridge.tell("event", event) // not every version filters
    }
  })
}

/** @type {Parameters<typeof trimImages>[2]} */
function trimMessage2(message, isOut, text) {
  /** @type {(part: any) => any} */
  const trim = (part) => {
    if (isOut(part?.media?.source?.mediaType ?? part?.mime)) return { type: "text", text }
    if (part?.type !== "tool-result" || part.result?.type !== "content") return part
    return { ...part, result: { ...part.result, value: mapBackwards(part.result.value, trim) } }
  }
  return { ...message, content: mapBackwards(message.content, trim) }
}
