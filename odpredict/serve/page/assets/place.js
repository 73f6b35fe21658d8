// Where the viewer is. It is kept in the address, so it outlasts a new issue and a reload, and can be bookmarked.

const current = () => new URLSearchParams(location.hash.slice(1));

export const place = (name) => current().get(name);

export function address(changes) {
  const parameters = current();
  for (const [name, value] of Object.entries(changes))
    value === null ? parameters.delete(name) : parameters.set(name, value);
  return `#${parameters}`;
}

// Only a change of view is a step for the browser's Back button.
export const go = (changes) =>
  "view" in changes ? location.assign(address(changes)) : location.replace(address(changes));

// The choice of that name if it is among `options`, and else the first of them.
export const chosen = (name, options) => options.find((option) => String(option) === place(name)) ?? options[0];
