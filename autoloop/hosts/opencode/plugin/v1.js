// The hooks of OpenCode 1.x.

import { Bridge, quietly, useTool } from "./bridge.js"
import { announce, mapBackwards, trimImages } from "./requests.js"
import { COMMAND, SETTINGS, standsDown } from "./settings.js"

// On 1.x the only text that passes to and from the TUI half is the name of a command to run.
const TO_TUI = "autoloop-draw:"
const FROM_TUI = "autoloop-word:"

export async function server(/** @type {any} */ { client, directory, worktree }) {
  if (standsDown()) return {}
  const request = async (/** @type {object} */ options) => {
    // The typed client lacks some of the routes.
    const { data, error } = await client._client.request(options)
    if (error) throw error
    return data
  }
  const headers = { "content-type": "application/json" }
  /** @type {import("./bridge.js").Actions} */
  const actions = {
    request: (options) => request({ ...options, headers }),
    toast: (body) => request({ method: "POST", url: "/tui/show-toast", body, headers }),
    draw: (drawing) => {
      const properties = { command: TO_TUI + JSON.stringify(drawing) }
      const body = { type: "tui.command.execute", properties }
      return request({ method: "POST", url: "/tui/publish", body, headers })
    },
    print: (text) => process.stderr.write(text),
  }
  const bridge = new Bridge(1, directory, actions, client)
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
      quietly(() => bridge.relay.insist("anyTool", { tool, sessionID, input: args })),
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
      bridge.relay.startIfLooping([directory, worktree])
    },
    event: async (/** @type {any} */ { event }) => {
      if (events.test(event.type)) bridge.relay.tell("event", event)
      const command = event.type === "tui.command.execute" ? event.properties.command : ""
      if (!command.startsWith(FROM_TUI)) return
      bridge.relay.tell("screen", JSON.parse(command.slice(FROM_TUI.length)))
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
      // Any copy hands it to the leader, whose own hooks the host may not have taken up yet.
      const { leader } = bridge
      if (!leader || !typed || typed.ignored || !COMMAND.test(typed.text)) return
      const reply = await leader.command("command", { message, part: typed })
      // Throwing is the only way to keep a command from reaching the model.
      if (!reply?.parts) throw new Error("autoloop has answered this command")
      parts.splice(parts.indexOf(typed), 1, ...reply.parts)
    },
    "experimental.session.compacting": (/** @type {any} */ input, /** @type {any} */ output) =>
      quietly(async () => {
        summarising.add(input.sessionID)
        const text = await bridge.relay.insist("compacting", input)
        if (text) output.context.push(text)
      }),
    "experimental.compaction.autocontinue": (/** @type {any} */ input, /** @type {any} */ output) =>
      quietly(async () => {
        const { sessionID } = input
        Object.assign(output, await bridge.relay.insist("autocontinue", { sessionID }))
      }),
    "experimental.chat.messages.transform": (/** @type {any} */ _, /** @type {any} */ output) =>
      quietly(async () => {
        const { sessionID } = output.messages[0].info
        const isSummary = summarising.delete(sessionID)
        const changes = await announce(bridge.relay, sessionID, output, isSummary)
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
