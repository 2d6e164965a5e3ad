import type { Reply } from './reply.js';

export const PAGE: Reply = { type: 'text/html; charset=utf-8', body: '<!doctype html><title>spoolmq</title>' };
