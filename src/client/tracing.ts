import type * as otel from '@opentelemetry/api';
import { type Destination, type Target, toDestination } from '../model/destination.js';
import type { Envelope } from '../model/envelope.js';
import { SpoolError, describeThrown, isError } from '../model/errors.js';
import type { BatchEntry, SendOptions } from '../model/options.js';
import { MessageEncoder } from './send/message-encoder.js';
import { type Callback, ConnectionContext } from './connection-context.js';
import { Mistakes } from './mistakes.js';
import { carrierOf, toPropertyName } from './trace-fields.js';
import type { Message } from './types.js';

type Api = typeof otel;

const SPAN_HEAP_BYTES = 4096;

/** Fields that travel with a trace, and name no parent span. */
const BAGGAGE_FIELD = /^(baggage$|tracestate$|uberctx-|ot-baggage-)/;

/**
 * Returns a subclass of `ConnectionContext` that traces, so that a connection without tracing pays nothing. Names and
 * attributes follow OpenTelemetry's conventions for messaging.
 */
export async function loadTracedContext(): Promise<typeof ConnectionContext> {
  const api = await import('@opentelemetry/api').catch((cause: unknown) => {
    throw new SpoolError('UNSUPPORTED', 'tracing needs the package @opentelemetry/api. Install it.', { cause });
  });
  const spans = new Spans(api);
  return class TracedContext extends ConnectionContext {
    override readonly encoder: MessageEncoder;

    constructor(...args: ConstructorParameters<typeof ConnectionContext>) {
      super(...args);
      const [provider, clock, maxMessageBytes, onWarning] = args;
      this.encoder = new TracedEncoder(spans, provider.idPrefix, clock, maxMessageBytes, new Mistakes(onWarning));
    }

    override send(to: Target, body: unknown, options: SendOptions | undefined): Promise<string> {
      // Without options there would be no envelope to stamp.
      return this.#traced(to, () => super.send(to, body, options === undefined ? {} : options));
    }

    override sendBatch(to: Target, messages: Iterable<BatchEntry>, options: unknown): Promise<string[]> {
      return this.#traced(to, () => super.sendBatch(to, messages, options));
    }

    /** A send that is refused for lack of memory gets no span, which would take more. */
    #traced<T>(to: Target, send: () => Promise<T>): Promise<T> {
      const { futures } = this;
      return futures.refusal ?? futures.keeping(SPAN_HEAP_BYTES, async () => spans.send(toDestination(to), send));
    }

    override instrument<Input, Rest extends unknown[]>(handler: Callback<Input, Rest>): Callback<Input, Rest> {
      return (input, ...rest) => {
        const work = (): unknown => handler(input, ...rest);
        return Array.isArray(input) ? spans.processBatch(input, work) : spans.process(input as Message, work);
      };
    }
  };
}

/** The span of a buffered message, in a transaction or a request, ends as soon as the message is encoded. */
class TracedEncoder extends MessageEncoder {
  readonly #spans: Spans;

  constructor(spans: Spans, ...args: ConstructorParameters<typeof MessageEncoder>) {
    super(...args);
    this.#spans = spans;
  }

  override one(to: Target, body: unknown, options: SendOptions | undefined, isBuffered: boolean): Envelope {
    return this.#encode(to, isBuffered, () => [super.one(to, body, options, isBuffered)])[0];
  }

  override many(to: Target, entries: Iterable<BatchEntry>, isBuffered: boolean): Envelope[] {
    return this.#encode(to, isBuffered, () => super.many(to, entries, isBuffered));
  }

  #encode(to: Target, isBuffered: boolean, encode: () => Envelope[]): Envelope[] {
    const stamped = (): Envelope[] => this.#spans.stamp(encode());
    return isBuffered ? this.#spans.send(toDestination(to), stamped) : stamped();
  }
}

class Spans {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  send<T>(to: Destination, work: () => T): T {
    const { SpanKind, context } = this.#api;
    return this.#run('send', to, { kind: SpanKind.PRODUCER }, context.active(), work);
  }

  /** The parent comes from the message alone. The span that is active here only woke the listener. */
  process<T>(message: Message, work: () => T): T {
    const { SpanKind, ROOT_CONTEXT, propagation, trace } = this.#api;
    const attributes = {
      'messaging.message.id': message.id,
      'messaging.message.conversation_id': message.correlationId,
      'messaging.spoolmq.delivery_count': message.deliveryCount,
    };
    const parent = propagation.extract(ROOT_CONTEXT, carrierOf(message.properties));
    const send = trace.getSpanContext(parent);
    const links = send === undefined ? [] : [{ context: send }];
    return this.#run('process', message.destination, { kind: SpanKind.CONSUMER, attributes, links }, parent, work);
  }

  /** A batch has no single parent, so its span begins a trace, with a link to the send of each message. */
  processBatch<T>(messages: readonly Message[], work: () => T): T {
    const { SpanKind, ROOT_CONTEXT, propagation, trace } = this.#api;
    const attributes = { 'messaging.batch.message_count': messages.length };
    const links = messages.flatMap(({ properties }) => {
      const context = trace.getSpanContext(propagation.extract(ROOT_CONTEXT, carrierOf(properties)));
      return context === undefined ? [] : [{ context }];
    });
    const options = { kind: SpanKind.CONSUMER, attributes, links };
    return this.#run('process', messages[0].destination, options, ROOT_CONTEXT, work);
  }

  /** Adds the active trace context to each envelope that does not carry one already. */
  stamp(envelopes: Envelope[]): Envelope[] {
    const { context, propagation, trace } = this.#api;
    const span = trace.getActiveSpan();
    if (envelopes.length === 1) span?.setAttribute('messaging.message.id', envelopes[0].id);
    else span?.setAttribute('messaging.batch.message_count', envelopes.length);
    const carrier: Record<string, string> = {};
    propagation.inject(context.active(), carrier);
    const fields = Object.entries(carrier).map(([field, value]) => [toPropertyName(field), value] as const);
    const parentFields = Object.keys(carrier).filter((field) => !BAGGAGE_FIELD.test(field));
    const parentNames = ['traceparent', ...parentFields, ...parentFields.map(toPropertyName)];
    for (const envelope of fields.length > 0 ? envelopes : []) {
      if (parentNames.some((name) => name in envelope.properties)) continue;
      envelope.setHeaders({
        ...envelope.headers,
        properties: { ...Object.fromEntries(fields), ...envelope.properties },
      });
    }
    return envelopes;
  }

  /** The span ends when `work` returns or, if it returns a promise, when that settles. */
  #run<T>(operation: string, at: Destination, options: otel.SpanOptions, parent: otel.Context, work: () => T): T {
    const { trace, SpanStatusCode } = this.#api;
    const attributes = {
      'messaging.system': 'spoolmq',
      'messaging.operation.name': operation,
      'messaging.operation.type': operation,
      'messaging.destination.name': at.name,
      ...options.attributes,
    };
    const name = `${operation} ${at.name.startsWith('$temp.') ? '(temporary)' : at.name}`;
    return trace.getTracer('spoolmq').startActiveSpan(name, { ...options, attributes }, parent, (span) => {
      const fail = (error: unknown): never => {
        const message = describeThrown(error);
        span.setAttribute('error.type', errorTypeOf(error));
        span.recordException(isError(error) ? error : message);
        span.setStatus({ code: SpanStatusCode.ERROR, message }).end();
        throw error;
      };
      const succeed = <Value>(value: Value): Value => {
        span.end();
        return value;
      };
      try {
        const result = work();
        const isPending = typeof (result as PromiseLike<unknown> | undefined)?.then === 'function';
        return isPending ? (Promise.resolve(result).then(succeed, fail) as T) : succeed(result);
      } catch (error) {
        return fail(error);
      }
    });
  }
}

function errorTypeOf(error: unknown): string {
  if (!isError(error)) return '_OTHER';
  return error instanceof SpoolError ? error.code : error.constructor.name || error.name;
}
