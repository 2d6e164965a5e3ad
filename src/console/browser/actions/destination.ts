import type { DestinationInfo, Place } from '../../wire.js';
import { useAnswer } from '../hooks.js';
import type { View } from '../view.js';

/** The queue of a backlog, or the topic of a subscription. */
export function destinationOf({ name, subscription }: Place): { name: string; kind: 'topic' | undefined } {
  return { name, kind: subscription === undefined ? undefined : 'topic' };
}

export function useDestination(view: View, place: Place): Partial<DestinationInfo> {
  return useAnswer<DestinationInfo>('destination', destinationOf(place), view.revision).value ?? {};
}
