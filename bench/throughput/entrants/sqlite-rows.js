import { open as openTable } from './sqlite.js';

export const open = (job) => openTable({ ...job, byRow: true });
