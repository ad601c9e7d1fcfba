// The frame around the pages, and the choice of page by the address's fragment.

import { addPage } from "./add.js";
import { askForPassword, call } from "./api.js";
import { button, empty, fill, h, icon, linkButton, loading, note, region, signInHelp } from "./dom.js";
import { eventsPage } from "./events.js";
import { keepFresh, live, lockedOut, refresh, watch } from "./live.js";
import { pipelinePage } from "./pipeline.js";
import { queryPage } from "./query.js";
import { taskPage } from "./task.js";

/** @import {Child, Icon} from "./dom.js" */

/**
 * A page's signal is aborted when the visitor leaves it.
 * @type {{path: string, title: string, picture?: Icon, page: (signal: AbortSignal, parameters: URLSearchParams) => Child[]}[]}
 */
const routes = [
  { path: "/", title: "Pipeline", picture: "pipeline", page: pipelinePage },
  { path: "/sql", title: "SQL", picture: "sql", page: queryPage },
  { path: "/events", title: "Events", picture: "events", page: eventsPage },
  { path: "/add", title: "Add source", picture: "plus", page: addPage },
  { path: "/task", title: "Task", page: taskPage },
];

const forever = new AbortController().signal;
const main = h("main", { tabindex: -1 });
const links = routes.flatMap(({ path, title, picture }) => (picture ? [h("a", { href: `#${path}` }, icon(picture), h("span", {}, title))] : []));
let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  const [path, search] = (location.hash.slice(1) || "/").split("?");
  const route = routes.find((r) => r.path === path), parameters = new URLSearchParams(search);
  document.title = `${parameters.get("name") ?? route?.title ?? "Not found"} · Headwater`;
  for (const link of links) link.ariaCurrent = link.hash === `#${path === "/task" ? "/" : path}` ? "page" : null;
  if (lockedOut()) {
    fill(main, signInHelp("use the console"));
    main.firstElementChild?.append(button("Use a password", () => askForPassword().then(() => refresh())));
  } else if (!live.session) fill(main, loading("Connecting…"));
  else if (route) fill(main, ...route.page(visit.signal, parameters));
  else fill(main, empty("alert", "There is no such page", linkButton("Go to the pipeline", "#/", "pipeline")));
}

function themeButton() {
  const root = document.documentElement, system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const toggle = h("button", { class: "button quiet", "aria-label": "Dark theme", title: "Dark theme" }, icon("theme"));
  const apply = () => {
    root.dataset.theme = localStorage.getItem("theme") ?? "";
    toggle.ariaPressed = String(isDark());
  };
  toggle.addEventListener("click", () => {
    // Going back to the system's theme follows the system again.
    localStorage.setItem("theme", isDark() !== system.matches ? "" : isDark() ? "light" : "dark");
    apply();
  });
  system.addEventListener("change", apply);
  apply();
  return toggle;
}

/** Whether the visitor signed in and has not signed out. A restart of the server ends a sign-in too. */
let expectsSignIn = false;

async function signOut() {
  expectsSignIn = false;
  await call("signout", forever, {}).catch(() => {}); // The refresh shows what is wrong.
  await refresh();
}

function start() {
  const account = h("div", { class: "row account" }), banner = h("div", { class: "banner" });
  const drawAccount = region(account), drawBanner = region(banner);
  document.body.append(
    button("Skip to the content", () => main.focus(), undefined, "skip"),
    h("header", { class: "top" },
      h("a", { class: "brand", href: "#/" }, h("img", { src: "console/icon.svg", alt: "", width: 24, height: 24 }), h("span", {}, "Headwater")),
      h("nav", { "aria-label": "Pages" }, ...links), account, themeButton()),
    banner, main);

  let shown = "", signedIn = false;
  watch(forever, () => {
    const { session, problem } = live, lost = problem !== null && !lockedOut();
    document.body.classList.toggle("lost", lost);
    expectsSignIn ||= Boolean(session?.signed_in) && !signedIn;
    signedIn = Boolean(session?.signed_in);
    const ended = expectsSignIn && !signedIn && !lockedOut();
    drawBanner([lost && problem.message, ended], () => [lost
      ? note("error", h("strong", {}, "Disconnected. "), problem.message, " Trying again; what is shown may be out of date.")
      : ended && note("warning", h("strong", {}, "You are no longer signed in. "), "To be an admin again, run ", h("code", {}, "headwater console"), ".")]);
    drawAccount([session, lockedOut(), lost], () => (session && !lockedOut() ? [
      h("span", { class: "state", "data-state": lost ? "failed" : "running", title: `Headwater ${session.version}` }, lost ? "Offline" : "Live"),
      h("span", { class: "tag", title: "Your role" }, session.role),
      session.signed_in && button("Sign out", signOut, undefined, "quiet"),
    ] : []));
    const access = lockedOut() ? "locked" : (session?.role ?? "unknown");
    if (access !== shown) show();
    shown = access;
  });
  addEventListener("hashchange", () => {
    show();
    scrollTo(0, 0);
    if (!main.contains(document.activeElement)) main.focus({ preventScroll: true });
  });
  keepFresh(forever);
}

start();
