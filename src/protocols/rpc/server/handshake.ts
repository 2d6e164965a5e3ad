import { invalid } from '../../../model/checks.js';
import { SpoolError, show } from '../../../model/errors.js';
import { IdPrefix } from '../../../model/ids.js';
import type { Protocol } from '../../../server/connection-manager.js';
import type { Frame, Version } from '../../stomp/frame.js';
import { StompProtocol, type Upgrade } from '../../stomp/stomp-protocol.js';
import { Header, PROTOCOL, UPGRADE_STEP } from '../headers.js';
import { type AnswerFile, AnswerLog } from '../last-answers.js';
import { RpcHandler } from './rpc-handler.js';

type AnswerFileOf = (resumeKey: string) => AnswerFile;

/** STOMP, in which a client may ask for the RPC protocol. Only a holder has `answerFileOf`. */
export function stompWithRpc(answerFileOf?: AnswerFileOf): Protocol {
  return (connection, logIn, { limits }) =>
    new StompProtocol(connection, logIn, limits, (headers, version) => findRpc(headers, version, answerFileOf));
}

function findRpc(headers: Frame['headers'], version: Version, answerFileOf?: AnswerFileOf): Upgrade | undefined {
  const protocol = headers.get(Header.protocol);
  if (protocol === undefined) return undefined;
  if (protocol !== PROTOCOL || version !== '1.2') {
    const problem = `The client speaks version ${show(protocol)} of spoolmq's protocol, and the broker version ${show(PROTOCOL)}`;
    throw new SpoolError('UNSUPPORTED', `${problem}. ${UPGRADE_STEP}`);
  }
  const [clientId, prefix] = [headers.get(Header.clientId), headers.get(Header.prefix)];
  if (prefix !== undefined && !/^[0-9a-f]{20}$/.test(prefix)) throw invalid(Header.prefix, '20 hex digits', prefix);
  const resumeKey = headers.get(Header.resumeKey);
  const answers = answerFileOf && resumeKey !== undefined ? new AnswerLog(answerFileOf(resumeKey)) : undefined;
  return {
    login: {
      clientId: clientId && decodeURIComponent(clientId),
      idPrefix: prefix === undefined ? undefined : new IdPrefix(Buffer.from(prefix, 'hex')),
      resumeKey,
    },
    open: (session, connection) => ({
      handler: new RpcHandler(session, connection, answers),
      headers: {
        [Header.protocol]: PROTOCOL,
        [Header.store]: session.provider.storeId,
        [Header.capabilities]: JSON.stringify(session.provider.capabilities),
        [Header.frameBytes]: session.limits.frameBytes,
        [Header.answers]: answers?.token,
      },
    }),
  };
}
