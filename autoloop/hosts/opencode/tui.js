// Written by autoloop install, and removed by autoloop uninstall. Edits here are overwritten.
//
// On OpenCode 2 a server plugin can't draw. This half shows what it emits.

/** @type {{id: string}} */
const SETTINGS = JSON.parse("SETTINGS_JSON")

// With autoloop installed in two scopes, both copies get each event.
/** @type {object[]} */
const COPIES = (/** @type {any} */ (globalThis)[Symbol.for("autoloop.tui.copies")] ??= [])

function setup(/** @type {any} */ ctx) {
  const schema = { type: "object", additionalProperties: true }
  const rpc = ctx.client.rpc({ id: "autoloop", methods: {}, events: { show: { schema } } })
  COPIES.push(ctx)
  const unsubscribe = rpc.events.on("show", (/** @type {any} */ event) => {
    const { directory, sessionID, dialog, ...toast } = event.data
    // One server sends every project's events to every window.
    const isOpen = Boolean(sessionID) && ctx.ui.router.current().sessionID === sessionID
    const isHere = isOpen || (ctx.location?.directory ?? process.cwd()) === directory
    if (COPIES.at(-1) !== ctx || !isHere) return
    if (dialog) void ctx.ui.dialog.alert({ title: toast.title, message: toast.message })
    else ctx.ui.toast.show(toast)
  })
  return () => {
    COPIES.splice(COPIES.indexOf(ctx), 1)
    unsubscribe()
  }
}

export default { id: `${SETTINGS.id}-tui`, setup }
