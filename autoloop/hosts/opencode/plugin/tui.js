// Written by autoloop install, and removed by autoloop uninstall. Edits here are overwritten.
//
// A server plugin can't draw. This half draws what autoloop sends it, on OpenCode 1.x (`tui`) and
// 2.x (`setup`), and reports what is on screen.

// The host supplies both packages.
// @ts-expect-error
import { createElement, insert, setProp } from "@opentui/solid"
// @ts-expect-error
import { createEffect, createSignal, onCleanup } from "solid-js"

/**
 * @typedef {{text: string, tone: string, label: string}} Row
 * @typedef {{panel?: Row[], footer?: Row | null}} View
 *
 * @typedef {object} Host
 * @property {() => string | undefined} session The one that the window shows.
 * @property {(session: string, word: object) => Promise<unknown>} say
 * @property {(tone: string) => unknown} color
 * @property {(render: () => unknown) => void} dialog
 * @property {(session: string) => void} navigate
 */

/** @type {{id: string}} */
const SETTINGS = JSON.parse("SETTINGS_JSON")

// On 1.x the only text that passes between the halves is the name of a command to run.
const TO_TUI = "autoloop-draw:"
const FROM_TUI = "autoloop-word:"
const PROMPT_MS = 20
const PROMPT_TRIES = 250
const FOOTER_MARGIN = 4
const DIALOG_SHARE = 0.55

// With autoloop installed in two scopes, both copies get each event. The first one draws.
/** @type {object[]} */
const COPIES = (/** @type {any} */ (globalThis)[Symbol.for("autoloop.tui.copies")] ??= [])

/**
 * @param {string} tag
 * @param {Record<string, unknown>} properties
 * @param {unknown} content A string in here is never read as markup.
 */
function element(tag, properties, content) {
  const node = createElement(tag)
  for (const [name, value] of Object.entries(properties)) setProp(node, name, value)
  insert(node, content)
  return node
}

/**
 * @param {Host} host
 * @param {any} terminal The host's renderer.
 */
function screen(host, terminal) {
  const window = crypto.randomUUID()
  const [views, setViews] = createSignal({})
  const [sidebars, setSidebars] = createSignal(0)
  const [footers, setFooters] = createSignal(0)
  const viewOf = (session = "") => /** @type {View} */ (views()[session] ?? {})
  const hasPanel = (session = "") => sidebars() > 0 && Boolean(viewOf(session).panel?.length)
  const say = (/** @type {string} */ session, /** @type {object} */ word) =>
    void host.say(session, word).catch(() => {})

  function report(session = "") {
    const isDrawn = hasPanel(session) || (footers() > 0 && viewOf(session).footer)
    const isShown = isDrawn && host.session() === session
    if (session in views()) say(session, { kind: "shows", window, session: isShown ? session : "" })
  }

  /**
   * @param {() => string | undefined} session
   * @param {(change: (count: number) => number) => void} count
   */
  function mount(session, count) {
    count((mounted) => mounted + 1)
    onCleanup(() => count((mounted) => mounted - 1))
    createEffect(() => {
      const id = session()
      if (!id) return
      say(id, { kind: "opened", session: id })
      onCleanup(() => queueMicrotask(() => report(id)))
    })
  }

  function row(/** @type {Row} */ { text, tone, label }, style = {}) {
    return element("box", { flexDirection: "row" }, [
      element("text", { fg: host.color("muted"), flexShrink: 0, visible: Boolean(label) }, label),
      element("text", { fg: host.color(tone), flexShrink: 1, wrapMode: "word", ...style }, text),
    ])
  }

  function dialog(/** @type {string} */ text) {
    const maxHeight = Math.floor(terminal.height * DIALOG_SHARE)
    const body = element("text", { fg: host.color("plain"), wrapMode: "word" }, text)
    const scroller = element("scrollbox", { maxHeight }, body)
    setTimeout(() => scroller.isDestroyed || scroller.focus())
    return element("box", { paddingLeft: 2, paddingRight: 2, paddingBottom: 1, gap: 1 }, [
      element("box", { flexDirection: "row", justifyContent: "space-between" }, [
        element("text", { fg: host.color("plain"), attributes: 1 }, "autoloop"),
        element("text", { fg: host.color("muted") }, "↑↓ scroll  esc close"),
      ]),
      scroller,
    ])
  }

  return {
    panel(/** @type {() => string} */ session) {
      mount(session, setSidebars)
      return element("box", {}, () =>
        viewOf(session()).panel?.map((one, at) => row(one, at ? {} : { attributes: 1 })),
      )
    },
    footer(/** @type {() => string | undefined} */ session, indent = 0) {
      mount(session, setFooters)
      const [width, setWidth] = createSignal(terminal.width)
      terminal.on("resize", setWidth)
      onCleanup(() => terminal.off("resize", setWidth))
      return element("box", { flexShrink: 0, paddingLeft: indent }, () => {
        const { footer } = viewOf(session())
        if (!footer || hasPanel(session())) return undefined
        const letters = [...footer.text]
        const room = width() - FOOTER_MARGIN
        const text = letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : footer.text
        return row({ ...footer, text }, { wrapMode: "none", height: 1 })
      })
    },
    receive(/** @type {any} */ message) {
      const { kind, session } = message
      if (kind === "view") setViews({ ...views(), [session]: message })
      if (host.session() !== session) return
      if (kind === "view") report(session)
      if (kind === "follow") host.navigate(message.to)
      if (kind === "dialog") {
        host.dialog(() => dialog(message.text))
        say(session, { kind: "dialog", id: message.id })
      }
    },
  }
}

/** OpenCode 1.x. */
async function tui(/** @type {any} */ api) {
  if (COPIES.length) return
  COPIES.push(api)
  api.lifecycle.onDispose(() => void COPIES.pop())
  const session = () => api.route.current.params?.sessionID
  const drawn = screen(
    {
      session,
      say: async (_, word) => {
        const properties = { command: FROM_TUI + JSON.stringify(word) }
        await api.client.tui.publish({ body: { type: "tui.command.execute", properties } })
      },
      color: (tone) => api.theme.current[{ plain: "text", muted: "textMuted" }[tone] ?? tone],
      dialog(render) {
        api.ui.dialog.replace(render)
        api.ui.dialog.setSize("large")
      },
      navigate: (sessionID) => api.route.navigate("session", { sessionID }),
    },
    api.renderer,
  )
  api.event.on("tui.command.execute", (/** @type {any} */ { properties: { command } }) => {
    if (command.startsWith(TO_TUI)) drawn.receive(JSON.parse(command.slice(TO_TUI.length)))
  })
  api.slots.register({
    order: 150, // below the first section, which toasts cover
    slots: {
      sidebar_content: (/** @type {any} */ _, /** @type {any} */ slot) =>
        drawn.panel(() => slot.session_id),
      app_bottom: () => drawn.footer(session, 2),
    },
  })
}

/** 2.x gives each session a tab, and keeps what is being typed with that tab. */
async function switchTab(/** @type {any} */ ctx, /** @type {string} */ sessionID) {
  const old = ctx.ui.router.current().sessionID
  const editor = () => ctx.renderer.currentFocusedEditor
  const draft = editor()?.plainText
  ctx.ui.router.navigate({ type: "session", sessionID })
  // A copy has no attachments, so the tab with the original stays.
  if (!draft) return ctx.ui.tabs.close(old)
  for (let tries = PROMPT_TRIES; tries && (!editor() || editor().plainText === draft); tries--) {
    await new Promise((resolve) => setTimeout(resolve, PROMPT_MS))
  }
  if (!editor() || editor().plainText.startsWith(draft)) return undefined
  editor().setText(draft + editor().plainText)
  return editor().gotoBufferEnd()
}

/** OpenCode 2.x. */
function setup(/** @type {any} */ ctx) {
  if (COPIES.length) return undefined
  COPIES.push(ctx)
  const schema = { type: "object", additionalProperties: true }
  const rpc = ctx.client.rpc({
    id: "autoloop",
    methods: { say: { input: schema, output: schema } },
    events: { show: { schema }, draw: { schema } },
  })
  const session = () => ctx.ui.router.current().sessionID
  const drawn = screen(
    {
      session,
      say: async (id, word) => rpc.say(word, { location: ctx.data.session.get(id)?.location }),
      color: (tone) =>
        ctx.theme.text[{ plain: "base" }[tone] ?? tone] ?? ctx.theme.text.feedback[tone].base,
      dialog(render) {
        ctx.ui.dialog.show(render)
        ctx.ui.dialog.set({ size: "large" })
      },
      navigate: (sessionID) => void switchTab(ctx, sessionID).catch(() => {}),
    },
    ctx.renderer,
  )
  const undo = [
    rpc.events.on("draw", (/** @type {any} */ event) => drawn.receive(event.data)),
    rpc.events.on("show", (/** @type {any} */ event) => {
      const { directory, sessionID, ...toast } = event.data
      // One server sends every project's events to every window.
      const isOpen = Boolean(sessionID) && session() === sessionID
      if (isOpen || (ctx.location?.directory ?? process.cwd()) === directory) ctx.ui.toast.show(toast)
    }),
    ctx.ui.slot({
      append: "sidebar.content",
      render: (/** @type {any} */ slot) => drawn.panel(() => slot.sessionID),
    }),
    ctx.ui.slot({
      append: "session.composer.top",
      render: (/** @type {any} */ slot) => drawn.footer(() => slot.sessionID),
    }),
  ]
  return () => {
    COPIES.pop()
    for (const step of undo) step()
  }
}

export default { id: `${SETTINGS.id}-tui`, tui, setup }
