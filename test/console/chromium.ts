import { existsSync } from 'node:fs';
import { chromium } from 'playwright-core';
import { aptInstall } from '../support/apt.js';

const DEBIANS = '/usr/bin/chromium';

/** Starts Debian's Chromium, which it installs if need be, or the browser that CHROMIUM names. */
export async function launchChromium() {
  const executablePath = process.env.CHROMIUM ?? DEBIANS;
  if (executablePath === DEBIANS && !existsSync(DEBIANS)) await install();
  return chromium.launch({ executablePath });
}

async function install() {
  try {
    await aptInstall('chromium', 'fonts-dejavu-core');
  } catch (cause) {
    throw new Error("Install Debian's chromium, or set CHROMIUM to the path of a Chrome.", { cause });
  }
}
