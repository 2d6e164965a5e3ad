import { Command } from 'commander';
import { Harness } from './harness.js';
import { type Mutant, findMutants } from './sites.js';

const program = new Command('npm run test:mutants --')
  .description('Takes out each sync, checksum and tail check in turn, and requires that a test fails.')
  .argument('[filters...]', 'only the mutants whose kind or place contains one of these')
  .option('--list', 'name the mutants, and run nothing')
  .option('--no-control', 'do not first check that the tests pass on the source as it is')
  .parse();
const { list, control } = program.opts<{ list?: boolean; control: boolean }>();

const label = ({ kind, file, line, text }: Mutant): string => `${kind}, ${file}:${line}, ${text}`;
const mutants = findMutants().filter(
  (mutant) => program.args.length === 0 || program.args.some((filter) => label(mutant).includes(filter)),
);
if (mutants.length === 0) program.error('No mutant matches.');

if (list) {
  console.log(mutants.map(label).join('\n'));
} else {
  const harness = new Harness();
  await harness.start();
  const broken = control ? await harness.firstFailure() : undefined;
  if (broken !== undefined) program.error(`Even without a mutant, this fails: ${broken}`);
  let caught = 0;
  for (const mutant of mutants) {
    const failure = await harness.firstFailure(mutant);
    console.log(failure === undefined ? `SURVIVED ${label(mutant)}` : `caught   ${label(mutant)}\n  by ${failure}`);
    if (failure !== undefined) caught++;
  }
  await harness.close();
  console.log(`${caught} of ${mutants.length} mutants were caught.`);
  process.exitCode = caught === mutants.length ? 0 : 1;
}
