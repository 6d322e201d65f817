// The child process: starting it, asking it, and starting it again when it dies.

import { spawn } from "node:child_process"
import { readdirSync, readFileSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { SETTINGS } from "./settings.js"

/** @typedef {Record<string, (input: any) => unknown>} Actions */

const RESTART_MS = 250
const SLOWEST_RESTART_MS = 10_000
const FAILURES_WORTH_A_WORD = 5
const STEADY_MS = 10_000
const PING_MS = 5_000
const MISSED_PINGS = 12

// OpenCode can load a plugin twice for one directory: from two scopes, or while it reloads. With a
// port, 1.x also sets up two instances of the directory, in either order, and calls only one.
/** @type {Map<string, Bridge[]>} */
export const COPIES = (/** @type {any} */ (globalThis)[Symbol.for("autoloop.copies")] ??= new Map())

export class Bridge {
  /** @type {import("node:child_process").ChildProcessWithoutNullStreams | undefined} */
  #child
  /** @type {Map<number, (reply: any) => void>} */
  #pending = new Map()
  #nextId = 0
  #failures = 0
  #hasWorked = false
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #restart
  /** @type {((value?: undefined) => void)[]} */
  #awaitingRestart = []

  /**
   * @param {1 | 2} version
   * @param {string} directory
   * @param {Actions} actions
   * @param {object} [instance] The same for all the copies that the host calls together.
   */
  constructor(version, directory, actions, instance) {
    this.version = version
    this.directory = directory
    this.actions = actions
    this.instance = instance
    // With the private server's password, an agent could approve its own permission requests.
    if (SETTINGS.private) delete process.env.OPENCODE_SERVER_PASSWORD
    const copies = COPIES.get(directory) ?? []
    // Another instance's child may be in the middle of a command, so it keeps the lead.
    const ahead = copies.filter((copy) => copy.instance && copy.instance !== instance)
    const replaced = copies.filter((copy) => !ahead.includes(copy))
    COPIES.set(directory, [...replaced, this, ...ahead])
    for (const copy of replaced) copy.retire()
  }

  /** The one copy that has a child. */
  get leader() {
    return COPIES.get(this.directory)?.at(-1)
  }

  /**
   * Where this copy's hooks go. Only the newest of an instance passes them on, so each comes once.
   * @returns {Bridge}
   */
  get relay() {
    const newest = COPIES.get(this.directory)?.findLast((copy) => copy.instance === this.instance)
    return (newest === this && this.leader) || this
  }

  /** Or about to be again. */
  get isRunning() {
    return Boolean(this.#child ?? this.#restart)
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
    const wasCutOff = reply === undefined && (this.#restart || this.leader !== this)
    if (wasCutOff) this.#complain("autoloop restarted. Type that again.")
    return reply
  }

  /** Like `ask`, for what is safe to ask twice: a child that has died leaves it to the next. */
  async insist(/** @type {string} */ hook, /** @type {object} */ input) {
    const reply = await this.ask(hook, input)
    if (reply !== undefined || !this.#restart || this.#failures >= FAILURES_WORTH_A_WORD) return reply
    await new Promise((resolve) => this.#awaitingRestart.push(resolve))
    return this.ask(hook, input)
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
    const others = (COPIES.get(this.directory) ?? []).filter((copy) => copy !== this)
    COPIES.set(this.directory, others)
    // After a moment, since the others go too when the host exits.
    if (this.isRunning) setTimeout(() => others.at(-1)?.takeOver(), RESTART_MS).unref()
    this.retire()
  }

  takeOver() {
    if (this.leader === this && !this.isRunning) this.#start()
  }

  #forget() {
    clearTimeout(this.#restart)
    this.#restart = undefined
    this.#child = undefined
    for (const settle of this.#pending.values()) settle(undefined)
    this.#pending.clear()
    for (const goOn of this.#awaitingRestart.splice(0)) goOn()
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
export async function quietly(/** @type {() => Promise<unknown>} */ work) {
  try {
    await work()
  } catch {}
}

/**
 * Has the child carry out one of the agent's tools, with the person's approval if it wants that.
 * @param {Bridge} bridge
 * @param {{tool: string, input: unknown, sessionID: string, agent: string}} call
 * @param {(lines: string[]) => Promise<void>} ask Rejects unless the person approves.
 * @returns {Promise<string>}
 */
export async function useTool(bridge, call, ask) {
  let reply = await bridge.leader?.command("ownTool", { ...call, isApproved: false })
  if (reply?.ask) {
    await ask(reply.ask)
    reply = await bridge.leader?.command("ownTool", { ...call, isApproved: true })
  }
  if (!reply?.text) throw new Error("autoloop did not answer")
  return reply.text
}
