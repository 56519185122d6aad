/** The request or the configuration is wrong, and nothing was started. The message says what to change. */
export class UsageError extends Error {}
