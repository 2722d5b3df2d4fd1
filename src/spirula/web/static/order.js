// The order of classes decides their digit keys, so the browser keeps it from one visit to the next.

import { server } from "./server.js";

const storageKey = (task) => `order-${task}-${server.info.workbench.workspace}`;

// `shown` are the names that have keys already, and `saved` are the server's. New ones go to the end.
export function inStableOrder(task, shown, saved) {
  const remembered = JSON.parse(localStorage.getItem(storageKey(task))) ?? [];
  const order = [...new Set([...shown, ...remembered.filter((name) => saved.includes(name)), ...saved])];
  localStorage.setItem(storageKey(task), JSON.stringify(order));
  return order;
}
