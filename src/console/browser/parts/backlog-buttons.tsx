import type { VNode } from 'preact';
import type { DestinationInfo } from '../../wire.js';
import type { Action } from '../actions/action.js';
import { destinationOf } from '../actions/destination.js';
import { REWIND_FORM, SEND_FORM, SEND_TO_QUEUE_FORM, moveForm, replayForm } from '../actions/forms.js';
import { showName } from '../names.js';
import { linkTo } from '../route.js';
import type { Backlog } from '../snapshot.js';
import type { View } from '../view.js';
import { ActionButton } from './actions.js';

interface Props {
  readonly view: View;
  readonly backlog: Backlog;
  readonly info: Partial<DestinationInfo>;
}

/** Move and Purge act on what the selector picks, if one has been searched for. */
export function BacklogButtons({ view, backlog: { place, title: subject, counts }, info }: Props): VNode {
  const { snapshot } = view;
  const { mayAdminister = false, mayRead = false } = info;
  const isQueue = place.subscription === undefined;
  const hasWildcard = !isQueue && /(^|\.)[*>](\.|$)/.test(place.name);
  const selector = view.route.query.get('selector')?.trim() || undefined;
  const extent = selector === undefined ? 'all' : 'matching';
  const destination = destinationOf(place);
  const button = (label: string, isUseful: boolean, action: Action): VNode => (
    <ActionButton view={view} action={{ subject, ...action }} isAllowed={mayAdminister && isUseful}>
      {label}
    </ActionButton>
  );
  const hasMessages = counts.depth > 0;
  return (
    <div class="buttons">
      {button('Send…', !hasWildcard, {
        endpoint: 'send',
        subject: isQueue ? subject : `the topic ${showName(place.name)}`,
        query: destination,
        form: isQueue ? SEND_TO_QUEUE_FORM : SEND_FORM,
      })}
      {button(counts.paused ? 'Resume' : 'Pause', true, {
        endpoint: counts.paused ? 'resume' : 'pause',
        query: place,
      })}
      {button('Replay…', isQueue && mayRead && counts.retained > 0, {
        endpoint: 'replay',
        query: place,
        form: replayForm(snapshot, place.name),
      })}
      {button('Rewind…', !isQueue, { endpoint: 'seek', query: place, form: REWIND_FORM })}
      {button(`Move ${extent}…`, hasMessages && mayRead, {
        endpoint: 'move',
        query: { ...place, selector },
        form: moveForm(snapshot),
      })}
      {button(`Purge ${extent}…`, hasMessages, { endpoint: 'purge', query: { ...place, selector } })}
      {button('Delete queue…', isQueue && !counts.temporary, {
        endpoint: 'delete',
        query: place,
        next: linkTo('queues'),
      })}
      <a class="button" href={linkTo('policy', destination)}>
        Policy
      </a>
    </div>
  );
}
