import { startEmbedded } from './embedded.js';
import { describeConformance } from './suite.js';

describeConformance({ name: 'an embedded store', start: startEmbedded, variants: ['restarted', 'on disk'] });
