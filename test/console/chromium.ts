import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { promisify } from 'node:util';
import { chromium } from 'playwright-core';

const DEBIANS = '/usr/bin/chromium';

/** Starts Debian's Chromium, which it installs if need be, or the browser that CHROMIUM names. */
export async function launchChromium() {
  const executablePath = process.env.CHROMIUM ?? DEBIANS;
  if (executablePath === DEBIANS && !existsSync(DEBIANS)) await install();
  return chromium.launch({ executablePath });
}

async function install() {
  const options = { maxBuffer: Infinity, env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' } };
  // Test files run side by side, and apt refuses to.
  const apt = ['/var/lock/spoolmq-apt', 'apt-get', '-y', '-o', 'DPkg::Lock::Timeout=600'];
  try {
    for (const command of [['update'], ['install', '--no-install-recommends', 'chromium', 'fonts-dejavu-core']]) {
      await promisify(execFile)('flock', [...apt, ...command], options);
    }
  } catch (cause) {
    throw new Error("Install Debian's chromium, or set CHROMIUM to the path of a Chrome.", { cause });
  }
}
