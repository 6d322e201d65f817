// Written by autoloop install, and removed by autoloop uninstall. Edits here are overwritten.
//
// One plugin for OpenCode 1.x (`server`) and 2.x (`setup`). It forwards hooks and events to a
// Python child as JSON lines, and makes the host calls that the child asks for. It decides nothing.

import { spawn } from "node:child_process"
import { readdirSync, readFileSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"

/**
 * @typedef {object} Settings
 * @property {string} id
 * @property {number} protocol
 * @property {string[][]} launchers Ways to start the child. The first that exists is used.
 * @property {{name: string, description: string}[]} commands
 * @property {{name: string, description: string, arguments: object}[]} tools For the agent.
 * @property {string} asks The tool that needs the person's approval, which hosts don't assume.
 * @property {{agent: string, prompt: string}} judge
 * @property {boolean} private Whether this is the copy that `autoloop run` brings.
 *
 * @typedef {{text?: string, images?: number | null, instead?: string}} Changes To a request.
 *
 * @typedef {Record<string, (input: any) => unknown>} Actions
 */

/** @type {Settings} */
const SETTINGS = JSON.parse("SETTINGS_JSON")

const RESTART_MS = 250
const SLOWEST_RESTART_MS = 10_000
const FAILURES_WORTH_A_WORD = 5
const STEADY_MS = 10_000
const PING_MS = 5_000
const MISSED_PINGS = 12
const RELOAD_MS = 1_000
// On 1.x the only text that passes to and from the TUI half is the name of a command to run.
const TO_TUI = "autoloop-draw:"
const FROM_TUI = "autoloop-word:"
const NAMES = SETTINGS.commands.map(({ name }) => name).join("|")
// `opencode run` puts quotes round an argument that has spaces.
const COMMAND = new RegExp(`^/(${NAMES})(\\s|$)|^"/(${NAMES})\\s.*"\\s*$`, "s")

// OpenCode can load a plugin twice for one directory: from two scopes, or while it reloads.
/** @type {Map<string, Bridge[]>} */
const COPIES = (/** @type {any} */ (globalThis)[Symbol.for("autoloop.copies")] ??= new Map())

class Bridge {
  /** @type {import("node:child_process").ChildProcessWithoutNullStreams | undefined} */
  #child
  /** @type {Map<number, (reply: any) => void>} */
  #pending = new Map()
  #nextId = 0
  #failures = 0
  #hasWorked = false
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #restart

  /**
   * @param {1 | 2} version
   * @param {string} directory
   * @param {Actions} actions
   */
  constructor(version, directory, actions) {
    this.version = version
    this.directory = directory
    this.actions = actions
    // With the private server's password, an agent could approve its own permission requests.
    if (SETTINGS.private) delete process.env.OPENCODE_SERVER_PASSWORD
    const others = COPIES.get(directory) ?? []
    COPIES.set(directory, [...others, this])
    for (const other of others) other.retire()
  }

  /** The newest copy does all the work. */
  get leader() {
    return COPIES.get(this.directory)?.at(-1)
  }

  get isRunning() {
    return this.#child !== undefined
  }

  /** @param {string[]} folders */
  startIfLooping(folders) {
    if (this.leader === this && !this.#child && folders.some(hasStateFile)) this.#start()
  }

  /** The person's settings can ask for a say in the requests of sessions that have no loop. */
  startIfAskedTo() {
    if (this.leader === this && !this.#child && !this.#failures && limitsImages()) this.#start()
  }

  /** Starts the child if need be. Undefined means that it failed, and that the person was told. */
  async command(/** @type {string} */ hook, /** @type {object} */ input) {
    if (!this.#child) this.#start()
    const reply = await this.ask(hook, input)
    if (reply === undefined && this.#restart) this.#complain("autoloop restarted. Type that again.")
    return reply
  }

  /** @returns {Promise<any>} The child's reply, or undefined if there is none. Never rejects. */
  ask(/** @type {string} */ hook, /** @type {object} */ input) {
    const child = this.#child
    if (!child) return Promise.resolve(undefined)
    const id = ++this.#nextId
    return new Promise((resolve) => {
      // A child that has hung must not hang the person's turn.
      let missed = 0
      const pings = setInterval(() => {
        if (++missed > MISSED_PINGS) child.kill("SIGKILL")
        else if (hook !== "ping") void this.ask("ping", {}).then(() => (missed = 0))
      }, PING_MS)
      this.#pending.set(id, (reply) => {
        clearInterval(pings)
        resolve(reply)
      })
      write(child, { id, hook, input })
    })
  }

  tell(/** @type {string} */ hook, /** @type {object} */ input) {
    if (this.#child) write(this.#child, { hook, input })
  }

  retire() {
    this.#child?.stdin.end()
    this.#forget()
  }

  dispose() {
    this.retire()
    const others = (COPIES.get(this.directory) ?? []).filter((copy) => copy !== this)
    COPIES.set(this.directory, others)
  }

  #forget() {
    clearTimeout(this.#restart)
    this.#restart = undefined
    this.#child = undefined
    for (const settle of this.#pending.values()) settle(undefined)
    this.#pending.clear()
  }

  #start(launcher = 0) {
    this.#forget()
    const [program = "", ...args] = SETTINGS.launchers[launcher] ?? []
    const started = Date.now()
    let complaint = ""
    /** @type {import("node:child_process").ChildProcessWithoutNullStreams} */
    let child
    try {
      // Not in the project, whose files must never be taken for programs or modules.
      child = spawn(program, args, { cwd: homedir(), windowsHide: true })
    } catch (error) {
      this.#reportBroken(String(error))
      return
    }
    child.on("error", (error) => (complaint = error.message))
    if (child.pid === undefined) {
      if (SETTINGS.launchers[launcher + 1]) this.#start(launcher + 1)
      else this.#reportBroken(`${SETTINGS.launchers[0]?.[0]} is missing`)
      return
    }
    this.#child = child
    child.stdin.on("error", () => {})
    child.stderr.on("data", (data) => (complaint = (complaint + data).slice(-1000)))
    child.on("close", (_, signal) => {
      if (this.#child !== child) return
      this.#forget()
      this.#failures = Date.now() - started > STEADY_MS ? 1 : this.#failures + 1
      // One that has never worked is broken. Any other may have a loop that depends on it.
      const isBroken = !this.#hasWorked && !signal
      if (isBroken || this.#failures === FAILURES_WORTH_A_WORD) {
        this.#reportBroken(complaint.trim().split("\n").at(-1) || "it keeps exiting")
      }
      if (isBroken) return
      const delay = Math.min(RESTART_MS * (this.#failures - 1), SLOWEST_RESTART_MS)
      this.#restart = setTimeout(() => this.#start(), delay).unref()
    })
    createInterface({ input: child.stdout }).on("line", (line) => {
      this.#hasWorked = true
      void this.#receive(child, line)
    })
    const { version, directory } = this
    const { protocol } = SETTINGS
    write(child, { protocol, version, directory, pid: process.pid, argv: process.argv })
  }

  /**
   * @param {import("node:child_process").ChildProcessWithoutNullStreams} child
   * @param {string} line
   */
  async #receive(child, line) {
    if (this.#child !== child || !line.startsWith("{")) return
    let message
    try {
      message = JSON.parse(line)
      if (message.action) {
        const result = await this.actions[message.action]?.(message.input)
        write(child, { id: message.id, result })
      } else {
        this.#pending.get(message.id)?.(message.result)
        this.#pending.delete(message.id)
      }
    } catch (/** @type {any} */ error) {
      const text = error?.data?.message || error?.message || error?.name || String(error)
      write(child, { id: message?.id, error: text })
    }
  }

  #reportBroken(/** @type {string} */ cause) {
    this.#complain(`autoloop can't start, so no loop runs (${cause}). Run: autoloop install`)
  }

  #complain(/** @type {string} */ message) {
    const toast = { title: "autoloop", message, variant: "error", duration: 30_000 }
    void quietly(async () => this.actions.toast?.(toast))
  }
}

/**
 * @param {import("node:child_process").ChildProcessWithoutNullStreams} child
 * @param {object} message
 */
function write(child, message) {
  if (child.stdin.writable) child.stdin.write(`${JSON.stringify(message)}\n`)
}

function hasStateFile(/** @type {string} */ folder) {
  try {
    return readdirSync(join(folder, ".opencode")).some((n) => /^auto-loop.*\.local\.md$/.test(n))
  } catch {
    return false
  }
}

function limitsImages() {
  const folder = process.env.XDG_CONFIG_HOME || join(homedir(), ".config")
  try {
    return /^[^#\n]*images/im.test(readFileSync(join(folder, "autoloop", "config.toml"), "utf8"))
  } catch {
    return false
  }
}

/** A throw in a hook would fail the person's turn. */
async function quietly(/** @type {() => Promise<unknown>} */ work) {
  try {
    await work()
  } catch {}
}

/**
 * Tells the child of a model request, and returns the changes that it wants in there.
 * @param {Bridge} bridge
 * @param {string} sessionID
 * @param {object} request
 * @param {boolean} isSummary
 * @returns {Promise<Changes>}
 */
async function announce(bridge, sessionID, request, isSummary) {
  bridge.startIfAskedTo()
  if (!bridge.isRunning) return {}
  const size = JSON.stringify(request).length
  return (await bridge.ask("request", { sessionID, isSummary, size })) ?? {}
}

/**
 * Goes through a request's images from the newest. The host's own objects are left as they are.
 * @param {any[]} messages
 * @param {Changes} changes
 * @param {(message: any, isOut: (type?: string) => boolean, instead: string) => any} trim
 */
function trimImages(messages, { images, instead = "" }, trim) {
  if (typeof images !== "number") return
  let room = images
  const isOut = (type = "") => type.startsWith("image/") && room-- <= 0
  for (let at = messages.length; at--; ) messages[at] = trim(messages[at], isOut, instead)
}

function mapBackwards(/** @type {any[]} */ items, /** @type {(item: any) => any} */ change) {
  return items.toReversed().map(change).toReversed()
}

/** @type {Parameters<typeof trimImages>[2]} */
function trimMessage1(message, isOut, text) {
  const parts = mapBackwards(message.parts, (part) => {
    if (part.type === "file") return isOut(part.mime) ? { ...part, type: "text", text } : part
    const { state } = part
    // The host sends nothing of a result that it has pruned.
    if (!state?.attachments || state.time?.compacted) return part
    const attachments = mapBackwards(state.attachments, (file) => !isOut(file.mime) && file)
    const output = [state.output, ...attachments.filter((file) => !file).map(() => text)].join("\n")
    return { ...part, state: { ...state, output, attachments: attachments.filter(Boolean) } }
  })
  return { ...message, parts }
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

/**
 * Has the child carry out one of the agent's tools, with the person's approval if it wants that.
 * @param {Bridge} bridge
 * @param {{tool: string, input: unknown, sessionID: string, agent: string}} call
 * @param {(lines: string[]) => Promise<void>} ask Rejects unless the person approves.
 * @returns {Promise<string>}
 */
async function useTool(bridge, call, ask) {
  let reply = await bridge.leader?.command("ownTool", { ...call, isApproved: false })
  if (reply?.ask) {
    await ask(reply.ask)
    reply = await bridge.leader?.command("ownTool", { ...call, isApproved: true })
  }
  if (!reply?.text) throw new Error("autoloop did not answer")
  return reply.text
}

/** Under `autoloop run` only its own copy works, since an installed one may be another release. */
function standsDown() {
  return Boolean(process.env.AUTOLOOP_RUN) && !SETTINGS.private
}

/** OpenCode 1.x. */
async function server(/** @type {any} */ { client, directory, worktree }) {
  if (standsDown()) return {}
  const request = async (/** @type {object} */ options) => {
    // The typed client lacks some of the routes.
    const { data, error } = await client._client.request(options)
    if (error) throw error
    return data
  }
  const headers = { "content-type": "application/json" }
  const bridge = new Bridge(1, directory, {
    request: (options) => request({ ...options, headers }),
    toast: (body) => request({ method: "POST", url: "/tui/show-toast", body, headers }),
    draw: (drawing) => {
      const properties = { command: TO_TUI + JSON.stringify(drawing) }
      const body = { type: "tui.command.execute", properties }
      return request({ method: "POST", url: "/tui/publish", body, headers })
    },
    print: (text) => process.stderr.write(text),
  })
  const events = /^(session\.(status|error|deleted)|message\.updated|(permission|question)\..*)$/
  // The summary's request goes through the same hook as any other, just after `compacting`.
  const summarising = new Set()
  const tools = SETTINGS.tools.map(({ name, description, arguments: args }) => {
    const execute = (/** @type {unknown} */ input, /** @type {any} */ { sessionID, agent, ask }) =>
      useTool(bridge, { tool: name, input, sessionID, agent }, (patterns) =>
        ask({ permission: name, patterns, always: [], metadata: {} }),
      )
    return [name, { description, args, execute }]
  })
  return {
    tool: Object.fromEntries(tools),
    "tool.execute.before": (/** @type {any} */ { tool, sessionID }, /** @type {any} */ { args }) =>
      quietly(() => bridge.ask("anyTool", { tool, sessionID, input: args })),
    dispose: async () => bridge.dispose(),
    config: async (/** @type {any} */ config) => {
      config.command ??= {}
      for (const { name, description } of SETTINGS.commands) {
        // With any other template, OpenCode runs the shell blocks in the person's arguments.
        config.command[name] = { template: "$999999", description }
      }
      config.permission ??= {}
      if (config.permission["*"] !== "deny") config.permission[SETTINGS.asks] ??= "ask"
      const { agent, prompt } = SETTINGS.judge
      config.agent ??= {}
      // As a hidden primary agent, it is offered neither to the person nor to the agent.
      config.agent[agent] = { mode: "primary", hidden: true, prompt, permission: { "*": "deny" } }
      bridge.startIfLooping([directory, worktree])
    },
    event: async (/** @type {any} */ { event }) => {
      if (events.test(event.type)) bridge.tell("event", event)
      const command = event.type === "tui.command.execute" ? event.properties.command : ""
      if (command.startsWith(FROM_TUI)) bridge.tell("screen", JSON.parse(command.slice(FROM_TUI.length)))
    },
    // Only the next hook knows the agent and model, so the command is passed on to it as text.
    "command.execute.before": async (/** @type {any} */ input, /** @type {any} */ { parts }) => {
      if (!SETTINGS.commands.some(({ name }) => name === input.command)) return
      const attached = parts.filter((/** @type {any} */ part) => part.type === "file")
      const text = `/${input.command} ${input.arguments}`
      parts.splice(0, parts.length, { type: "text", text }, ...attached)
    },
    "chat.message": async (/** @type {any} */ _, /** @type {any} */ { message, parts }) => {
      const typed = parts.find((/** @type {any} */ part) => part.type === "text" && !part.synthetic)
      if (bridge.leader !== bridge || !typed || typed.ignored || !COMMAND.test(typed.text)) return
      const reply = await bridge.command("command", { message, part: typed })
      // Throwing is the only way to keep a command from reaching the model.
      if (!reply?.parts) throw new Error("autoloop has answered this command")
      parts.splice(parts.indexOf(typed), 1, ...reply.parts)
    },
    "experimental.session.compacting": (/** @type {any} */ input, /** @type {any} */ output) =>
      quietly(async () => {
        summarising.add(input.sessionID)
        const text = await bridge.ask("compacting", input)
        if (text) output.context.push(text)
      }),
    "experimental.compaction.autocontinue": (/** @type {any} */ input, /** @type {any} */ output) =>
      quietly(async () => {
        Object.assign(output, await bridge.ask("autocontinue", { sessionID: input.sessionID }))
      }),
    "experimental.chat.messages.transform": (/** @type {any} */ _, /** @type {any} */ output) =>
      quietly(async () => {
        const { sessionID } = output.messages[0].info
        const changes = await announce(bridge, sessionID, output, summarising.delete(sessionID))
        trimImages(output.messages, changes, trimMessage1)
        const [first] = output.messages
        const { text } = changes
        if (text) output.messages[0] = { ...first, parts: [{ type: "text", text }, ...first.parts] }
      }),
    // OpenCode 2 sets this itself. It tells `autoloop cancel` which session's agent is asking.
    "shell.env": async (/** @type {any} */ { sessionID }, /** @type {any} */ { env }) => {
      if (sessionID) env.OPENCODE_SESSION_ID = sessionID
    },
  }
}

/** OpenCode 2.x. 1.x calls this too, with a context that has no sessions. */
async function setup(/** @type {any} */ ctx) {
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
    quietly(() => bridge.ask("anyTool", { tool, sessionID, input })),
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
      if (event.action === "question") Object.assign(event, await bridge.ask("question", event))
    }),
  )
  const changeRequest = async (/** @type {any} */ event, isSummary = false) => {
    const { sessionID, system, messages, tools } = event
    const changes = await announce(bridge, sessionID, { system, messages, tools }, isSummary)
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
      await bridge.ask("compacting", { sessionID: event.sessionID })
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
    for await (const event of ctx.event.subscribe({ types, signal })) bridge.tell("event", event)
  })
}

export default { id: SETTINGS.id, server, setup }
