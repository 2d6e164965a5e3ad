import { render } from 'preact';
import { App } from './app.js';

render(<App />, document.getElementById('app') as HTMLElement);

addEventListener('keydown', (event) => {
  const search = document.querySelector<HTMLElement>('input[type=search]');
  if (event.key !== '/' || search === null || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
});
