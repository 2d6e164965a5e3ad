import { type Destination, formatDestination } from '../../model/destination.js';
import { forbidden } from '../access-control.js';
import type { ConsoleRights } from '../options.js';

export function mayRead(rights: ConsoleRights, destination: Destination): boolean {
  return rights.mayRead === undefined || rights.mayRead(destination) === true;
}

export function mayAdminister(rights: ConsoleRights, destination: Destination): boolean {
  return rights.admin === true || rights.mayAdminister?.(destination) === true;
}

export function mayWrite(rights: ConsoleRights, destination: Destination): boolean {
  return mayAdminister(rights, destination) || rights.mayWrite?.(destination) === true;
}

const RIGHTS = {
  read: [mayRead, 'You may not read the messages of'],
  write: [mayWrite, 'You may not put messages into'],
  admin: [mayAdminister, 'You need admin rights to'],
} as const;

export function checkRight(rights: ConsoleRights, right: keyof typeof RIGHTS, destination: Destination): void {
  const [has, refusal] = RIGHTS[right];
  if (!has(rights, destination)) throw forbidden(`${refusal} ${formatDestination(destination)}.`);
}
