import type { Selectable } from '../model/selectable.js';
import { readerOf } from './identifiers.js';
import { compileLike } from './like.js';
import type { Expression, Step } from './syntax.js';
import { ARITHMETIC, COMPARISONS, convertText, isNumeric, negate, toValue, type Value } from './values.js';

/** Never throws for what a message holds. Where a condition is needed, all but true and false is unknown. */
export type Evaluator = (message: Selectable) => Value;

export function compile(expression: Expression): Evaluator {
  switch (expression.kind) {
    case 'literal': {
      const { value } = expression;
      return () => value;
    }
    case 'identifier': {
      const read = readerOf(expression.name);
      return (message) => toValue(read(message));
    }
    case 'sign':
      return apply(compile(expression.operand), expression.negative ? negate : onlyNumeric);
    case 'arithmetic':
      return arithmetic(compile(expression.first), expression.steps);
    case 'comparison':
      return combine(compile(expression.left), compile(expression.right), COMPARISONS[expression.operator]);
    case 'between':
      return between(expression);
    case 'in': {
      const { members } = expression;
      return testString(expression.name, (text) => members.has(text));
    }
    case 'like':
      return testString(expression.name, compileLike(expression.pattern, expression.escape));
    case 'is-null':
      return apply(readerOf(expression.name), (value) => value === undefined);
    case 'not':
      return apply(compile(expression.operand), (value) => (typeof value === 'boolean' ? !value : undefined));
    case 'AND':
    case 'OR':
      return junction(expression.operands.map(compile), expression.kind === 'OR');
  }
}

function onlyNumeric(value: Value): Value {
  return isNumeric(value) ? value : undefined;
}

function apply(operand: Evaluator, operation: (value: Value) => Value): Evaluator {
  return (message) => operation(operand(message));
}

function combine(left: Evaluator, right: Evaluator, operation: (left: Value, right: Value) => Value): Evaluator {
  return (message) => {
    const a = left(message);
    const b = right(message);
    if (typeof a === typeof b || !message.isUntyped) return operation(a, b);
    return operation(convertText(a, b), convertText(b, a));
  };
}

function arithmetic(first: Evaluator, steps: readonly Step[]): Evaluator {
  const rest = steps.map((step) => ({ operation: ARITHMETIC[step.operator], operand: compile(step.operand) }));
  return (message) => {
    let value = first(message);
    for (const { operation, operand } of rest) value = operation(value, operand(message));
    return value;
  };
}

/** The specification's own expansions. They are not each other's negation: on a string both are false. */
function between({ negated, operand, low, high }: Expression & { kind: 'between' }): Evaluator {
  const subject = compile(operand);
  const againstLow = combine(subject, compile(low), COMPARISONS[negated ? '<' : '>=']);
  const againstHigh = combine(subject, compile(high), COMPARISONS[negated ? '>' : '<=']);
  return junction([againstLow, againstHigh], negated);
}

function testString(name: string, test: (text: string) => boolean): Evaluator {
  return apply(readerOf(name), (value) => (value === undefined ? undefined : typeof value === 'string' && test(value)));
}

/** `decisive` is the value that settles the result at once: true for OR, false for AND. */
function junction(operands: readonly Evaluator[], decisive: boolean): Evaluator {
  return (message) => {
    let unknown = false;
    for (const operand of operands) {
      const value = operand(message);
      if (value === decisive) return decisive;
      if (value !== !decisive) unknown = true;
    }
    return unknown ? undefined : !decisive;
  };
}
