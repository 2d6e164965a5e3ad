// spoolmq's own client and server agree on the RPC protocol in the STOMP handshake. docs/server.md describes it.

export const PROTOCOL = '2';
export const UPGRADE_STEP =
  'Upgrade spoolmq to the same release on both sides. For a shared directory, stop every process of the older release first.';

export const Header = {
  /** On CONNECT and CONNECTED: `PROTOCOL`. */
  protocol: 'spoolmq-protocol',
  /** On CONNECT: the client's id prefix, and a secret by which it replaces its own broken connection. */
  prefix: 'spoolmq-prefix',
  resumeKey: 'spoolmq-session',
  /** On CONNECT: percent-encoded, since that frame has no escapes. */
  clientId: 'spoolmq-client-id',
  /** On CONNECTED. */
  store: 'spoolmq-store',
  capabilities: 'spoolmq-capabilities',
  frameBytes: 'spoolmq-frame-bytes',
  /** On CONNECTED, from a holder that will save its last answers: their token. */
  answers: 'spoolmq-answers',
} as const;
