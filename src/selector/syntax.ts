import type { ArithmeticOperator, ComparisonOperator, Value } from './values.js';

export interface Step {
  readonly operator: ArithmeticOperator;
  readonly operand: Expression;
}

/**
 * A parsed selector. `index` is where the expression begins in the text.
 * A chain of operators is one node holding a list, so the tree's depth follows nesting and not length.
 */
export type Expression = { readonly index: number } & (
  | { readonly kind: 'literal'; readonly value: NonNullable<Value> }
  | { readonly kind: 'identifier'; readonly name: string }
  | { readonly kind: 'sign'; readonly negative: boolean; readonly operand: Expression }
  | { readonly kind: 'arithmetic'; readonly first: Expression; readonly steps: readonly Step[] }
  | {
      readonly kind: 'comparison';
      readonly operator: ComparisonOperator;
      readonly left: Expression;
      readonly right: Expression;
    }
  | {
      readonly kind: 'between';
      readonly negated: boolean;
      readonly operand: Expression;
      readonly low: Expression;
      readonly high: Expression;
    }
  | { readonly kind: 'in'; readonly name: string; readonly members: ReadonlySet<string> }
  | { readonly kind: 'like'; readonly name: string; readonly pattern: string; readonly escape: string | undefined }
  | { readonly kind: 'is-null'; readonly name: string }
  | { readonly kind: 'not'; readonly operand: Expression }
  | { readonly kind: 'AND' | 'OR'; readonly operands: readonly Expression[] }
);

export type Type = 'condition' | 'number' | 'string';

/** Undefined for an identifier, whose type only a message can tell. */
export function typeOf(expression: Expression): Type | undefined {
  switch (expression.kind) {
    case 'identifier':
      return undefined;
    case 'literal':
      if (typeof expression.value === 'string') return 'string';
      return typeof expression.value === 'boolean' ? 'condition' : 'number';
    case 'sign':
    case 'arithmetic':
      return 'number';
    default:
      return 'condition';
  }
}
