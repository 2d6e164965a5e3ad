/** Something in a store's directory that is not as it was written. */
export interface Finding {
  /** Its name within the directory. */
  readonly file: string;
  readonly position: number;
  /** How many bytes are affected, where that is known. */
  readonly length?: number;
  readonly problem: string;
  /** Whether the store can make the file anew from its others. */
  readonly rebuildable: boolean;
}

/** What reading a directory turns up. A note is about something that is no damage. */
export class Findings {
  readonly damage: Finding[] = [];
  readonly notes: string[] = [];

  add(file: string, position: number, problem: string, length?: number): void {
    this.damage.push({ file, position, ...(length ? { length } : {}), problem, rebuildable: false });
  }

  addRebuildable(file: string, position: number, problem: string): void {
    this.damage.push({ file, position, problem, rebuildable: true });
  }
}
