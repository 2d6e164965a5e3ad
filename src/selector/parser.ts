import { UNSELECTABLE_HEADERS } from './identifiers.js';
import { invalidSelector } from './invalid-selector.js';
import { readToken, type Token } from './lexer.js';
import { LONG_OUT_OF_RANGE, MIN_LONG_MAGNITUDE } from './numeric-literal.js';
import { typeOf, type Expression, type Step, type Type } from './syntax.js';

/** In UTF-16 units. */
export const MAX_LENGTH = 1_000_000;
/** Brackets, NOT and signs inside one another. It bounds the stack in parsing, compiling and evaluation. */
export const MAX_NESTING = 256;

const OPERATORS = { sum: ['+', '-'], product: ['*', '/'] } as const;
const PREDICATE_STARTS = new Set<Token['kind']>(['=', '<>', '<', '<=', '>', '>=', 'BETWEEN', 'IN', 'IS', 'LIKE']);

/** Undefined when the text holds no token. The grammar is in docs/selectors.md. */
export function parse(text: string): Expression | undefined {
  if (text.length > MAX_LENGTH) {
    throw invalidSelector(text, MAX_LENGTH, `its length of ${text.length} is over the limit of ${MAX_LENGTH}`);
  }
  return new Parser(text).selector();
}

/** Recursive descent, loosest precedence first. Levels call each other directly: callbacks would double the stack. */
class Parser {
  readonly #text: string;
  #token: Token;
  #nesting = 0;

  constructor(text: string) {
    this.#text = text;
    this.#token = readToken(text, 0);
  }

  selector(): Expression | undefined {
    if (this.#token.kind === 'end') return undefined;
    const expression = this.#junction('OR');
    this.#expect('end', 'an operator or the end of the selector');
    return this.#typed(expression, 'condition', 'a selector');
  }

  #junction(kind: 'AND' | 'OR'): Expression {
    const operands: Expression[] = [];
    do operands.push(kind === 'OR' ? this.#junction('AND') : this.#not());
    while (this.#accept(kind));
    if (operands.length === 1) return operands[0];
    for (const operand of operands) this.#typed(operand, 'condition', kind);
    return { kind, index: operands[0].index, operands };
  }

  #not(): Expression {
    const { index } = this.#token;
    if (!this.#accept('NOT')) return this.#predicate();
    this.#descend(index);
    const operand = this.#not();
    this.#nesting--;
    return { kind: 'not', index, operand: this.#typed(operand, 'condition', 'NOT') };
  }

  #predicate(): Expression {
    const left = this.#arithmetic('sum');
    const predicate = this.#comparison(left) ?? this.#isNull(left) ?? this.#negatable(left);
    if (PREDICATE_STARTS.has(this.#token.kind)) {
      this.#refuse(this.#token.index, 'comparisons cannot be chained; join them with AND or OR, or add brackets');
    }
    return predicate ?? left;
  }

  #comparison(left: Expression): Expression | undefined {
    const operator = this.#accept('=', '<>', '<', '<=', '>', '>=');
    if (operator === undefined) return undefined;
    const right = this.#arithmetic('sum');
    // Equality between unlike types is not refused, because the specification gives it a value: false.
    if (operator !== '=' && operator !== '<>') {
      this.#typed(left, 'number', operator);
      this.#typed(right, 'number', operator);
    }
    return { kind: 'comparison', index: left.index, operator, left, right };
  }

  #isNull(left: Expression): Expression | undefined {
    if (!this.#accept('IS')) return undefined;
    const negated = this.#accept('NOT') !== undefined;
    this.#expect('NULL', negated ? 'NULL after IS NOT' : 'NULL or NOT NULL after IS');
    return negateIf(negated, { kind: 'is-null', index: left.index, name: this.#nameOf(left, 'IS NULL') });
  }

  #negatable(left: Expression): Expression | undefined {
    const negated = this.#accept('NOT') !== undefined;
    if (this.#accept('BETWEEN')) return this.#between(left, negated);
    if (this.#accept('IN')) return negateIf(negated, this.#in(left));
    if (this.#accept('LIKE')) return negateIf(negated, this.#like(left));
    return negated ? this.#unexpected('BETWEEN, IN or LIKE after NOT') : undefined;
  }

  #between(operand: Expression, negated: boolean): Expression {
    this.#typed(operand, 'number', 'BETWEEN');
    const low = this.#typed(this.#arithmetic('sum'), 'number', 'BETWEEN');
    this.#expect('AND', 'AND between the two bounds');
    const high = this.#typed(this.#arithmetic('sum'), 'number', 'BETWEEN');
    return { kind: 'between', index: operand.index, negated, operand, low, high };
  }

  #in(left: Expression): Expression {
    const name = this.#nameOf(left, 'IN');
    const members = new Set<string>();
    this.#expect('(', 'a list in round brackets after IN');
    do members.add(this.#string('a string literal, the only thing that an IN list can hold'));
    while (this.#accept(','));
    this.#expect(')', 'a comma or a closing bracket');
    return { kind: 'in', index: left.index, name, members };
  }

  #like(left: Expression): Expression {
    const name = this.#nameOf(left, 'LIKE');
    const pattern = this.#string('a string literal after LIKE');
    let escape: string | undefined;
    if (this.#accept('ESCAPE')) {
      const { index } = this.#token;
      escape = this.#string('a string literal after ESCAPE');
      if (Array.from(escape).length !== 1) this.#refuse(index, 'ESCAPE needs exactly one character');
    }
    return { kind: 'like', index: left.index, name, pattern, escape };
  }

  #arithmetic(level: 'sum' | 'product'): Expression {
    const first = level === 'sum' ? this.#arithmetic('product') : this.#signed();
    const steps: Step[] = [];
    for (let operator; (operator = this.#accept(...OPERATORS[level]));) {
      if (steps.length === 0) this.#typed(first, 'number', operator);
      const operand = level === 'sum' ? this.#arithmetic('product') : this.#signed();
      steps.push({ operator, operand: this.#typed(operand, 'number', operator) });
    }
    return steps.length === 0 ? first : { kind: 'arithmetic', index: first.index, first, steps };
  }

  #signed(): Expression {
    const { index } = this.#token;
    const sign = this.#accept('+', '-');
    if (sign === undefined) return this.#primary();
    if (sign === '-' && this.#token.kind === 'number' && this.#token.value === MIN_LONG_MAGNITUDE) {
      this.#advance();
      return { kind: 'literal', index, value: -MIN_LONG_MAGNITUDE };
    }
    this.#descend(index);
    const operand = this.#signed();
    this.#nesting--;
    return { kind: 'sign', index, negative: sign === '-', operand: this.#typed(operand, 'number', sign) };
  }

  #primary(): Expression {
    const { index } = this.#token;
    if (this.#accept('(')) {
      this.#descend(index);
      const inner = this.#junction('OR');
      this.#nesting--;
      this.#expect(')', 'an operator or a closing bracket');
      return inner;
    }
    const atom = this.#atom(this.#token);
    this.#advance();
    return atom;
  }

  #atom(token: Token): Expression {
    const { index } = token;
    switch (token.kind) {
      case 'identifier':
        if (UNSELECTABLE_HEADERS.has(token.value)) this.#refuse(index, `a selector cannot read ${token.value}`);
        return { kind: 'identifier', index, name: token.value };
      case 'number':
      case 'string':
        if (token.value === MIN_LONG_MAGNITUDE) this.#refuse(index, LONG_OUT_OF_RANGE);
        return { kind: 'literal', index, value: token.value };
      case 'TRUE':
      case 'FALSE':
        return { kind: 'literal', index, value: token.kind === 'TRUE' };
      case 'NULL':
        return this.#refuse(index, 'NULL is not a value; use IS NULL or IS NOT NULL');
      default:
        return this.#unexpected(
          /^[A-Z]/.test(token.kind) ? `a name or a value, but ${token.kind} is a reserved word` : 'a name or a value',
        );
    }
  }

  #string(expected: string): string {
    const token = this.#token;
    if (token.kind !== 'string') this.#unexpected(expected);
    this.#advance();
    return token.value;
  }

  #descend(index: number): void {
    if (++this.#nesting > MAX_NESTING) this.#refuse(index, `it nests deeper than the limit of ${MAX_NESTING} levels`);
  }

  #typed(expression: Expression, needed: Type, user: string): Expression {
    const type = typeOf(expression) ?? needed;
    if (type !== needed) this.#refuse(expression.index, `${user} needs a ${needed}, but this is a ${type}`);
    return expression;
  }

  #nameOf(expression: Expression, user: string): string {
    if (expression.kind === 'identifier') return expression.name;
    return this.#refuse(expression.index, `${user} needs the name of a property or header on its left`);
  }

  #advance(): void {
    this.#token = readToken(this.#text, this.#token.end);
  }

  #accept<Kind extends Token['kind']>(...kinds: Kind[]): Kind | undefined {
    const kind = this.#token.kind as Kind;
    if (!kinds.includes(kind)) return undefined;
    this.#advance();
    return kind;
  }

  #expect(kind: Token['kind'], expected: string): void {
    if (!this.#accept(kind)) this.#unexpected(expected);
  }

  #unexpected(expected: string): never {
    this.#refuse(this.#token.index, `expected ${expected}`);
  }

  #refuse(index: number, cause: string): never {
    throw invalidSelector(this.#text, index, cause);
  }
}

function negateIf(negated: boolean, operand: Expression): Expression {
  return negated ? { kind: 'not', index: operand.index, operand } : operand;
}
