/** The exit codes besides 0. */
export const EXIT = { failed: 1, usage: 2, found: 3, unreachable: 4, denied: 5, interrupted: 130 } as const

/** Ends the command with a message and one of those codes. */
export class Stop extends Error {
  override name = 'Stop'
  readonly kind: keyof typeof EXIT

  constructor(kind: keyof typeof EXIT, message: string, options?: ErrorOptions) {
    super(message, options)
    this.kind = kind
  }
}
