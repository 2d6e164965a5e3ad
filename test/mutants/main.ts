import { spawnSync } from 'node:child_process';
import { Command } from 'commander';
import { type Mutant, findMutants } from './sites.js';

interface Report {
  testResults: { name: string; assertionResults: { status: string; fullName: string }[] }[];
}

const program = new Command('npm run test:mutants --')
  .description('Takes out each sync, checksum and tail check in turn, and requires that a test fails.')
  .argument('[filters...]', 'only the mutants whose kind or place contains one of these')
  .option('--list', 'name the mutants, and run nothing')
  .option('--no-control', 'do not first check that the tests pass on the source as it is')
  .parse();
const { list, control } = program.opts<{ list?: boolean; control: boolean }>();

/** The name of the first test that fails. A run that breaks in any other way proves nothing, and throws. */
function firstFailure(mutant: Mutant | null): string | undefined {
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    ['node_modules/vitest/vitest.mjs', 'run', '--config', 'test/mutants/vitest.config.js', '--reporter=json'],
    { env: { ...process.env, MUTANT: JSON.stringify(mutant) }, encoding: 'utf8', maxBuffer: 2 ** 28 },
  );
  if (status === 0) return undefined;
  const { testResults } = JSON.parse(stdout) as Report;
  const failure = testResults.flatMap((file) => file.assertionResults).find((result) => result.status === 'failed');
  if (failure === undefined) throw new Error(`The tests broke, though none failed:\n${stdout}\n${stderr}`);
  return failure.fullName;
}

const label = ({ kind, file, line, text }: Mutant): string => `${kind}, ${file}:${line}, ${text}`;
const mutants = findMutants().filter(
  (mutant) => program.args.length === 0 || program.args.some((filter) => label(mutant).includes(filter)),
);
if (mutants.length === 0) program.error('No mutant matches.');

if (list) {
  console.log(mutants.map(label).join('\n'));
} else {
  const broken = control ? firstFailure(null) : undefined;
  if (broken !== undefined) program.error(`Even without a mutant, this fails: ${broken}`);
  let caught = 0;
  for (const mutant of mutants) {
    const failure = firstFailure(mutant);
    console.log(failure === undefined ? `SURVIVED ${label(mutant)}` : `caught   ${label(mutant)}\n  by ${failure}`);
    if (failure !== undefined) caught++;
  }
  console.log(`${caught} of ${mutants.length} mutants were caught.`);
  process.exitCode = caught === mutants.length ? 0 : 1;
}
