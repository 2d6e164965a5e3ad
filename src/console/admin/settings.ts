import { ClientConnection } from '../../client/connection.js';
import type { Connection } from '../../client/types.js';
import { checkName } from '../../model/checks.js';
import { type Destination, formatDestination, toDestination } from '../../model/destination.js';
import { SpoolError, show } from '../../model/errors.js';
import { Policies } from '../../model/policies.js';
import { previewOf } from '../body.js';
import type { ConsoleRights } from '../options.js';
import { checkRight, mayAdminister, mayRead } from './rights.js';
import { type DestinationInfo, type ScheduleRow, encodePolicy } from '../wire.js';

export async function describeDestination(
  { admin }: Connection,
  destination: Destination,
  rights: ConsoleRights,
): Promise<DestinationInfo> {
  const { policy, policies } = await admin.policies();
  const entries = new Map(Object.entries(policies));
  const key = formatDestination(destination);
  const own = entries.get(key) ?? {};
  entries.delete(key);
  return {
    mayRead: mayRead(rights, destination),
    mayAdminister: mayAdminister(rights, destination),
    own: encodePolicy(own),
    inherited: encodePolicy(new Policies({ policy, policies: Object.fromEntries(entries) }).of(destination)),
  };
}

export async function listSchedules({ admin }: Connection, rights: ConsoleRights): Promise<ScheduleRow[]> {
  return (await admin.schedules()).map(({ name, cron, every, timezone, to: target, next, body }) => {
    const to = toDestination(target);
    const row = { name, cron, every, timezone, to, next, mayRemove: mayAdminister(rights, to) };
    return mayRead(rights, to) ? { ...row, preview: previewOf(body) } : row;
  });
}

export async function removeSchedule(connection: Connection, name: string, rights: ConsoleRights): Promise<void> {
  checkName('A schedule name', name, Infinity);
  const schedule = (await connection.admin.schedules()).find((candidate) => candidate.name === name);
  if (schedule !== undefined) {
    const to = toDestination(schedule.to);
    checkRight(rights, 'admin', to);
    // The broker refuses if the schedule has been pointed at another destination since the check.
    if (await ClientConnection.planner(connection).unschedule(name, [to])) return;
  }
  throw new SpoolError('NOT_FOUND', `There is no schedule ${show(name)}.`);
}
