// Messages of PostgreSQL's extended query protocol, as strings with one character for each byte.
// The name '' is the unnamed statement.

const int32 = (value: number): string =>
  String.fromCharCode(value >>> 24, (value >>> 16) & 255, (value >>> 8) & 255, value & 255);

const message = (type: string, body: string): string => type + int32(4 + body.length) + body;

const EXECUTE = message('E', `\0${int32(0)}`);

export function parse(name: string, sql: string): string {
  return message('P', `${name}\0${Buffer.from(sql).toString('latin1')}\0\0\0`);
}

/** It is no error if there is no such statement. */
export function close(name: string): string {
  return message('C', `S${name}\0`);
}

/** Binds and executes a statement that has one parameter or none. Requires: `value` is ASCII. */
export function execute(name: string, value?: string): string {
  const values = value === undefined ? '\0\0' : `\0\x01${int32(value.length)}${value}`;
  return message('B', `\0${name}\0\0\0${values}\0\0`) + EXECUTE;
}
