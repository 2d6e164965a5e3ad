import type { Connection, ListenOptions, Message, Session } from '../../src/index.js';
import { type ErrorCode, SpoolError } from '../../src/model/errors.js';
import { PermanentError } from '../../src/model/handler-errors.js';
import { sleep } from '../../src/platform/clock.js';
import type { SimulatedProcess } from '../support/simulated/index.js';
import { MAX_DELIVERIES, type Place, destinationOf, place } from './layout.js';
import { type Item, type Transaction, Violation } from './ledger.js';
import type { Copy, Draft, Letter } from './letters.js';
import { Branch, type Model, Passer, check } from './model.js';

const RECEIVE_MS = 2;
/** What these refuse can never take effect. After any other error, the outcome is unknown. */
const REFUSALS: readonly ErrorCode[] = ['STORE_FULL', 'ROLLED_BACK'];

type Width = Pick<ListenOptions, 'concurrency' | 'pipeline' | 'ordered'> & { size?: number };
type Result<T> = { ok: true; value: T } | { ok: false; code: ErrorCode };

export interface Surroundings {
  /** Whether anything has happened that accounts for this error. */
  accountsFor(error: SpoolError): boolean;
  /** Reports what is thrown where the store would swallow it. */
  fail(error: unknown): void;
}

/** Uses one connection through the public API alone, and tells the model all that it asks and hears. */
export class Application {
  /** The handlers of the open listeners that have put one transaction behind another in their pipeline. */
  readonly pipelines = new Set<unknown>();
  #atticPolls = 0;

  constructor(
    readonly process: SimulatedProcess,
    readonly connection: Connection,
    readonly model: Model,
    readonly surroundings: Surroundings,
  ) {}

  /** One message, or a batch. Requires: the drafts have one route. */
  async send(...drafts: Draft[]): Promise<void> {
    const letters = drafts.map((draft) => Object.assign(this.model.write(draft), { isDirect: true }));
    const to = destinationOf(drafts[0].to);
    const [{ body, ...options }] = letters.map(({ entry }) => entry);
    const ids = await this.#transact(this.#begin('send', letters), async () =>
      letters.length === 1
        ? [await this.connection.send(to, body, Object.values(options).some(isSet) ? options : undefined)]
        : this.connection.sendBatch(
            to,
            letters.map(({ entry }) => entry),
          ),
    );
    if (ids.ok) letters.forEach((letter, i) => this.model.name(letter, ids.value[i]));
  }

  /** Sends with a `dedupId`, `times` times at once. */
  async sendOnce(dedupId: string, times: number, bytes?: number): Promise<void> {
    const { model } = this;
    const letter = model.write({ to: 'once', dedupId, bytes });
    const transaction = this.#begin('send once', [letter]);
    const { body, ...options } = letter.entry;
    const send = () => this.#try(() => this.connection.send('once', body, options));
    const results = await Promise.all(Array.from({ length: times }, send));
    const ids = results.flatMap((result) => (result.ok ? [result.value] : []));
    const originals = ids.map((id) => model.letterWithId(id) ?? letter);
    for (const original of originals) if (original !== letter) model.noteRepeat(letter, original);
    if (originals.includes(letter)) {
      ids.forEach((id, i) => originals[i] === letter && model.name(letter, id));
      model.confirm(transaction);
      model.noteOriginal(letter);
    } else if (results.every((result) => result.ok || REFUSALS.includes(result.code))) {
      model.ledger.refuse(transaction);
    }
  }

  /** Cancels a copy in the attic, by its key if it has one. */
  async cancel(copy: Copy): Promise<void> {
    const { key, id } = copy.letter;
    if (id === undefined) return;
    const transaction = this.#begin('cancel', [], [copy]);
    const result = await this.#try(() => this.connection.cancel('attic', key === undefined ? { id } : { key }));
    if (result.ok && result.value) this.model.confirm(transaction);
    else if (result.ok || REFUSALS.includes(result.code)) this.model.ledger.refuse(transaction);
  }

  /** Replaces a copy in the attic, if it holds a key and waits. Requires: no other caller is at work. */
  async replace(copy: Copy): Promise<void> {
    const { key } = copy.letter;
    if (key === undefined) return;
    const found = await this.#try(() => this.connection.get('attic', { key }));
    if (!found.ok || found.value === null || !['ready', 'delayed'].includes(found.value.state!)) return;
    const letter = this.model.write({ to: 'attic', replaces: key });
    const { body, ...options } = letter.entry;
    const sent = await this.#transact(this.#begin('replace', [letter], [copy]), () =>
      this.connection.send('attic', body, options),
    );
    if (sent.ok) this.model.name(letter, sent.value);
  }

  /** Receives up to `count` and sends `drafts`, in one transaction. */
  async transact(from: Place, count: number, drafts: Draft[], end: 'commit' | 'rollback' | 'prepare' | 'close') {
    await this.#inSession('transacted', async (session) => {
      const acks = (await this.#receive(session, from, count)).map(([copy]) => copy);
      const letters = drafts.map((draft) => this.model.write(draft));
      for (const letter of letters) {
        const { body, ...options } = letter.entry;
        const sent = await this.#try(() => session.send(destinationOf(letter.draft.to), body, options));
        if (!sent.ok) return letGo(acks);
        this.model.name(letter, sent.value);
      }
      letGo(acks);
      if (end === 'commit') await this.#transact(this.#begin('commit', letters, acks), () => session.commit());
      else if (end === 'rollback') await this.#try(() => session.rollback());
      else if (end === 'prepare' && letters.length + acks.length > 0) {
        const branch = new Branch(this.model.newName('xid-'), letters, acks);
        for (const copy of acks) copy.branch = branch;
        const transaction = this.model.ledger.begin(`prepare ${branch.xid}`, [branch]);
        await this.#transact(transaction, () => session.prepare(branch.xid), true);
      }
    });
  }

  async settle(branch: Branch, outcome: 'commit' | 'rollback'): Promise<void> {
    const label = `${outcome} of ${branch.xid}`;
    const transaction =
      outcome === 'commit'
        ? this.#begin(label, branch.letters, [branch, ...branch.acks])
        : this.#begin(label, [], [branch]);
    await this.#transact(transaction, () => this.connection.xa[outcome](branch.xid), true);
  }

  /** Receives up to one message for each verdict, and gives them all at once. */
  async consume(from: Place, verdicts: readonly ('ack' | 'nack' | 'keep')[]): Promise<number> {
    let received: [Copy, Message][] = [];
    await this.#inSession('individual', async (session) => {
      received = await this.#receive(session, from, verdicts.length);
      await Promise.all(
        received.map(async ([copy, message], i) => {
          if (verdicts[i] === 'keep') return;
          letGo([copy]);
          if (verdicts[i] === 'ack') await this.#transact(this.#begin('ack', [], [copy]), () => message.ack());
          else await this.#try(() => message.nack());
        }),
      );
      letGo(received.filter((_, i) => verdicts[i] === 'keep').map(([copy]) => copy));
    });
    return received.length;
  }

  /** One acknowledgement for up to `count` messages. Resolves with how many there were. */
  async consumeTogether(from: Place, count: number): Promise<number> {
    let acks: Copy[] = [];
    await this.#inSession('client', async (session) => {
      const received = await this.#receive(session, from, count);
      acks = received.map(([copy]) => copy);
      letGo(acks);
      if (acks.length > 0) await this.#transact(this.#begin('ack', [], acks), () => received[0][1].ack());
    });
    return acks.length;
  }

  /** A receive that acknowledges first, so that a crash may take the message unseen. */
  async take(): Promise<void> {
    await this.#inSession('auto', async (session) => {
      const { model } = this;
      const consumer = await this.#try(() => session.createConsumer('fleeting'));
      if (!consumer.ok) return;
      const askedAt = model.now();
      model.unheardReceives++;
      const result = await this.#try(() => consumer.value.receive({ timeout: RECEIVE_MS }));
      if (result.ok || REFUSALS.includes(result.code)) model.unheardReceives--;
      if (!result.ok || result.value === null) return;
      model.confirm(this.#begin('receive', [], [model.deliver(place('fleeting'), result.value, askedAt)]));
    });
  }

  /** Listens for `ms`, to batches if there is a `size`. The handler sends what `decide` returns, or else throws. */
  async listen(from: Place, { size, ...width }: Width, ms: number, decide: () => Draft | Error): Promise<void> {
    const { connection, model, process, surroundings } = this;
    const startedAt = model.now();
    let previous: Transaction | undefined;
    const handle: Parameters<Connection['listenBatch']>[1] = async (messages, tx) => {
      if (!process.alive) return;
      let copies: Copy[];
      try {
        copies = messages.map((message) => model.deliver(from, message, startedAt));
      } catch (error) {
        return surroundings.fail(error);
      }
      // A store that fails gives up on its handlers, so this wait may outlast it, and must keep nothing alive.
      await new Promise<void>((resolve) => process.clock.timer(width.pipeline ? 0.02 : 0.3, resolve));
      letGo(copies);
      const draft = decide();
      if (draft instanceof PermanentError && copies.length === 1) copies[0].deliveries += MAX_DELIVERIES;
      if (draft instanceof Error) throw draft;
      // A listener is not told of its commit, so the transaction stays open until its effects are seen.
      const letter = model.write(draft);
      const { body, ...options } = letter.entry;
      const transaction = this.#begin('handler', [letter], copies);
      transaction.follows = previous;
      if (previous !== undefined) this.pipelines.add(handle);
      if (width.pipeline) previous = transaction;
      await tx.send(destinationOf(draft.to), body, options);
    };
    // A commit that fails empties the pipeline.
    const onError = (error: unknown) => void (error instanceof SpoolError && (previous = undefined));
    const options = { ...from.options, ...width, onError };
    const listener = await this.#try(() =>
      size === undefined
        ? connection.listen(from.from, (message, tx) => handle([message], tx), options)
        : connection.listenBatch(from.from, handle, { ...options, size, maxWait: 1 }),
    );
    if (!listener.ok) return;
    if (from.name === 'attic') this.#atticPolls++;
    await sleep(process.clock, ms);
    await this.#try(() => listener.value.close());
    if (from.name === 'attic') this.#atticPolls--;
    this.pipelines.delete(handle);
  }

  /** What stays in the attic from the first step to the last must be shown once. */
  async browse(pauseMs: number): Promise<void> {
    const { model, process } = this;
    const isStill = (copy: Copy) => copy.home === 'attic' && copy.isAtRest && isUntouched(copy);
    const expected = model.copies.filter(isStill);
    const shown = new Set<number>();
    const seen = new Set<Copy>();
    await this.#inSession('individual', async (session) => {
      const result = await this.#try(async () => {
        for await (const message of session.browse('attic')) {
          if (!process.alive) return;
          check(!shown.has(message.offset), () => `A browser showed offset ${message.offset} twice.`);
          shown.add(message.offset);
          seen.add(model.sight(place('attic'), message));
          await sleep(process.clock, pauseMs);
        }
      });
      const missed = expected.find((copy) => isStill(copy) && !seen.has(copy));
      check(!result.ok || missed === undefined, () => `A browser missed ${missed!.key}.`);
    });
  }

  /** What arrives, or is handed out, around a purge may stay or go. The rest must go. */
  async purge(): Promise<void> {
    const { model } = this;
    const inAttic = model.copies.filter(({ home }) => home === 'attic');
    const doomed = inAttic.filter((copy) => copy.isAtRest && isUntouched(copy));
    for (const copy of inAttic) copy.excused = true;
    model.purges++;
    const result = await this.#try(() => this.connection.admin.purge('attic').catch(noneIfMissing));
    if (result.ok || REFUSALS.includes(result.code)) model.purges--;
    // A poll that is under way may have taken any of them before the purge.
    if (this.#atticPolls > 0) return;
    if (result.ok) for (const copy of doomed.filter(isUntouched)) model.confirm(this.#begin('purge', [], [copy]));
  }

  async redrive(from: Place): Promise<void> {
    await this.#try(() => this.connection.admin.redrive(from.from).catch(noneIfMissing));
  }

  async compact(): Promise<void> {
    await this.#try(() => this.connection.admin.compact());
  }

  async backUp(): Promise<void> {
    const backup = { directory: this.model.newName('/backups/'), serial: this.model.ledger.serial };
    if ((await this.#try(() => this.connection.admin.backup(backup.directory))).ok) this.model.backup = backup;
  }

  /** Makes a durable subscription that begins with what the topic has retained. */
  async subscribe(): Promise<void> {
    const passer = new Passer(this.model.newName('passer-'));
    await this.#inSession('individual', async (session) => {
      const options = { subscription: passer.name, startAt: 'earliest' } as const;
      const transaction = this.model.ledger.begin(`subscribe ${passer.name}`, [passer]);
      const result = await this.#try(() => session.createConsumer(destinationOf('news.b'), options));
      // Nobody may unsubscribe it while it has a consumer.
      if (result.ok && (await this.#try(() => result.value.close())).ok) this.model.confirm(transaction);
    });
  }

  async unsubscribe(passer: Passer): Promise<void> {
    const transaction = this.#begin(`unsubscribe ${passer.name}`, [], [passer]);
    await this.#inSession('individual', async (session) => {
      await this.#transact(transaction, () => session.unsubscribe(passer.name));
    });
  }

  /** Leaves behind what a recovery must clear away: a temporary queue with a message, and a plain subscriber. */
  async litter(): Promise<void> {
    await this.#try(async () => {
      const session = this.connection.createSession('individual');
      await session.createConsumer(destinationOf('news.a'));
      await session.send(await session.createTemporaryQueue(), 'litter');
    });
  }

  #begin(label: string, letters: readonly Letter[], removes: readonly Item[] = []): Transaction {
    const adds = this.model.copiesOf(letters);
    const effects = [...adds.map(({ key }) => `+${key}`), ...removes.map(({ key }) => `-${key}`)];
    return this.model.ledger.begin(`${label} [${effects.join(' ')}]`, adds, removes);
  }

  async #receive(session: Session, from: Place, count: number): Promise<[Copy, Message][]> {
    if (count === 0) return [];
    const consumer = await this.#try(() => session.createConsumer(from.from, from.options));
    if (!consumer.ok) return [];
    const askedAt = this.model.now();
    if (from.name === 'attic') this.#atticPolls++;
    const batch = await this.#try(() => consumer.value.receiveBatch(count, { timeout: RECEIVE_MS }));
    if (from.name === 'attic') this.#atticPolls--;
    return batch.ok ? batch.value.map((message) => [this.model.deliver(from, message, askedAt), message]) : [];
  }

  async #inSession(mode: Parameters<Connection['createSession']>[0], use: (session: Session) => Promise<void>) {
    const session = await this.#try(async () => this.connection.createSession(mode));
    if (!session.ok) return;
    await use(session.value);
    await this.#try(() => session.value.close());
  }

  async #transact<T>(transaction: Transaction, call: () => Promise<T>, syncs?: true): Promise<Result<T>> {
    const result = await this.#try(call);
    if (result.ok) this.model.confirm(transaction, syncs);
    else if (REFUSALS.includes(result.code)) this.model.ledger.refuse(transaction);
    return result;
  }

  /** Never settles once the process is dead: nobody is left to hear. */
  async #try<T>(call: () => Promise<T>): Promise<Result<T>> {
    const [outcome] = this.process.alive ? await Promise.allSettled([(async () => call())()]) : [];
    if (outcome === undefined || !this.process.alive) return new Promise(() => {});
    if (outcome.status === 'fulfilled') return { ok: true, value: outcome.value };
    const error: unknown = outcome.reason;
    if (error instanceof SpoolError && this.surroundings.accountsFor(error)) return { ok: false, code: error.code };
    throw error instanceof Violation ? error : new Violation(`A call failed for no reason: ${error}`, { cause: error });
  }
}

/** A queue exists only from its first use. */
function noneIfMissing(error: unknown): number {
  if (error instanceof SpoolError && error.code === 'NOT_FOUND') return 0;
  throw error;
}

function letGo(copies: readonly Copy[]): void {
  for (const copy of copies) copy.isHeld = false;
}

/** Whether it is certainly still at home, and in no consumer's hands. */
function isUntouched({ deliveries, crashes }: Copy): boolean {
  return deliveries === 0 && crashes < 3;
}

/** A send with no options at all takes a path of its own. */
const isSet = (option: unknown) => option !== undefined;
