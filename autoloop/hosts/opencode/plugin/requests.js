// Makes the changes that the child wants in a model request.

/** @typedef {{text?: string, images?: number | null, instead?: string, wantsResponses?: boolean}} Changes */

/**
 * Tells the child of a model request, and returns the changes that it wants in there.
 * @param {import("./bridge.js").Bridge} bridge
 * @param {string} sessionID
 * @param {object} request
 * @param {boolean} isSummary
 * @returns {Promise<Changes>}
 */
export async function announce(bridge, sessionID, request, isSummary) {
  bridge.startIfAskedTo()
  if (!bridge.isRunning) return {}
  const size = JSON.stringify(request).length
  return (await bridge.insist("request", { sessionID, isSummary, size })) ?? {}
}

/**
 * Goes through a request's images from the newest. The host's own objects are left as they are.
 * @param {any[]} messages
 * @param {Changes} changes
 * @param {(message: any, isOut: (type?: string) => boolean, instead: string) => any} trim
 */
export function trimImages(messages, { images, instead = "" }, trim) {
  if (typeof images !== "number") return
  let room = images
  const isOut = (type = "") => type.startsWith("image/") && room-- <= 0
  for (let at = messages.length; at--; ) messages[at] = trim(messages[at], isOut, instead)
}

export function mapBackwards(/** @type {any[]} */ items, /** @type {(item: any) => any} */ change) {
  return items.toReversed().map(change).toReversed()
}
