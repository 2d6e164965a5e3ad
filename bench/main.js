import fs from 'node:fs';
import path from 'node:path';
import { Argument, InvalidArgumentError, program } from 'commander';
import { configureChildren } from './harness/child.js';
import { describeMachine, writeSection } from './harness/report.js';
import { chooseRoot, withTempDirectory } from './harness/temp.js';

const suites = fs
  .readdirSync(path.join(import.meta.dirname, 'suites'))
  .filter((file) => file.endsWith('.js'))
  .map((file) => path.basename(file, '.js'));

function positive(text) {
  const value = Number(text);
  if (!(value > 0 && Number.isFinite(value))) throw new InvalidArgumentError('It must be a number above 0.');
  return value;
}

const list = (text) => text.split(',');

program
  .name('npm run bench --')
  .description('Measures spoolmq, and prints the figures as Markdown. Progress goes to stderr.')
  .addArgument(new Argument('[suite]').choices(suites).default('throughput'))
  .option('-w, --workloads <names>', 'only these workloads, separated by commas', list)
  .option('-e, --entrants <names>', 'only these entrants, separated by commas', list)
  .option(
    '-r, --rounds <count>',
    'rounds to take the median of (default: 6 for throughput, 5 for outage, else 3)',
    (text) => Math.ceil(positive(text)),
  )
  .option('-l, --lap <ms>', "the length of an entrant's turn in throughput, queues and variations", positive)
  .option('-s, --size <factor>', 'scales every duration and number of messages', positive, 1)
  .option('--dir <directory>', 'measure the disk that holds this directory')
  .option('--build <directory>', 'the build of spoolmq to measure', path.join(import.meta.dirname, '..', 'dist'))
  .option('--cpu-prof', 'write a .cpuprofile of each measurement to the working directory')
  .option('--node <flags>', 'further flags for the measuring processes, separated by commas', list, [])
  .option('--write', "rewrite the suite's section of docs/performance.md")
  .action(async (name, { workloads, entrants, rounds, lap, size, dir, build, cpuProf, node, write }) => {
    if (write && (workloads || entrants || lap || size < 1 || cpuProf)) {
      program.error('--write needs a whole run: leave out --workloads, --entrants, --lap, --size and --cpu-prof.');
    }
    const suite = await import(`./suites/${name}.js`);
    const root = chooseRoot(dir);
    configureChildren({ build: path.resolve(build), flags: node, profile: cpuProf });
    const { markdown } = await withTempDirectory(root, (directory) =>
      suite.run({ workloads, entrants, rounds: rounds ?? suite.ROUNDS ?? 3, lap, size, directory }),
    );
    const section = `${markdown}\n\n${describeMachine(root)}`;
    console.log(section);
    // An entrant that failed has set the exit code, and its figures are missing.
    if (write && !process.exitCode) await writeSection(name, section);
  });

await program.parseAsync();
