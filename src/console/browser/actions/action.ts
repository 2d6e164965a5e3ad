import type { CountedAction } from '../../wire.js';
import type { Query } from '../client.js';

/** Something that changes the store. */
export interface Action {
  readonly endpoint: CountedAction | 'send' | 'pause' | 'resume' | 'unschedule' | 'compact';
  readonly query?: Query;
  /** What it acts on, as the question names it. */
  readonly subject?: string;
  /** The visitor fills these in first. Their values join the query. */
  readonly form?: readonly FormField[];
  /** Where to go once it is done. */
  readonly next?: string;
}

export interface FormField {
  readonly name: string;
  readonly label: string;
  /** 'start' and 'end' are times, and both include their whole second. Default: one line of text. */
  readonly kind?: 'lines' | 'start' | 'end';
  readonly choices?: readonly (readonly [value: string, label: string])[];
  readonly suggestions?: readonly string[];
  readonly initial?: string;
  readonly placeholder?: string;
  readonly isRequired?: boolean;
}
