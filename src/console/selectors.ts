/** A selector's test that a property has this value, or none. */
export function equals(name: string, value: string | number | boolean | undefined): string {
  if (value === undefined) return `${name} IS NULL`;
  return `${name} = ${typeof value === 'string' ? quote(value) : String(value)}`;
}

export function startsWith(name: string, start: string): string {
  return `${name} LIKE ${quote(`${start.replace(/[%_!]/g, '!$&')}%`)} ESCAPE '!'`;
}

function quote(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}
