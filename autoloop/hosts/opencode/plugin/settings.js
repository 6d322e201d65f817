// Written by autoloop install, and removed by autoloop uninstall. Edits here are overwritten.
//
// One plugin for OpenCode 1.x (`server`) and 2.x (`setup`). It forwards hooks and events to a
// Python child as JSON lines, and makes the host calls that the child asks for. It decides nothing.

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
 */

/** @type {Settings} */
export const SETTINGS = JSON.parse("SETTINGS_JSON")

const NAMES = SETTINGS.commands.map(({ name }) => name).join("|")
// `opencode run` puts quotes round an argument that has spaces.
export const COMMAND = new RegExp(`^/(${NAMES})(\\s|$)|^"/(${NAMES})\\s.*"\\s*$`, "s")

/**
 * Under `autoloop run` only its own copy works, since an installed one may be another release.
 * For a reviewer none does.
 */
export function standsDown() {
  if (process.env.AUTOLOOP_REVIEW) return true
  return Boolean(process.env.AUTOLOOP_RUN) && !SETTINGS.private
}
