import { once } from 'node:events';

const [{ module, name, input, stay }] = await once(process, 'message');
process.once('disconnect', () => process.exit(1));
// A job that waits for something that can never happen then ends the process, and does not hang the run.
process.channel.unref();

const result = await (await import(module))[name](input);
process.channel.ref();
process.send({ result }, () => stay || process.exit(0));
