export { bridge } from './bridge.js';
export type { Bridge, BridgeSource, BridgeTarget } from './types.js';
