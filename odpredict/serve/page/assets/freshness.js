// Whether the page can be believed, by the viewer's own clock. It is said at the very top.

import { byId, fill, html } from "page/dom.js";
import { age, capital, clock, fullTime, moment } from "page/format.js";
import { link, report } from "page/source.js";

const CLOCK_SLACK_SECONDS = 120;
const LONG_AGO_SECONDS = 6 * 3600;

// The gravest first. `word` goes in the header, and `isStale` greys the page.
function* warnings(now, time) {
  const issue = now?.issue;
  if (link.fault) {
    const since = link.heardAt ? ` Last heard ${age(time - link.heardAt)} ago.` : "";
    const shown = issue ? ` The forecast below is ${age(time - issue.at)} old.` : "";
    yield {
      word: "Disconnected",
      tone: "bad",
      isStale: true,
      title: "Disconnected.",
      text: link.fault + since + shown,
    };
  }
  if (now && !issue) {
    const text = "Run odpredict forecast, or odpredict up to schedule them. This page will follow by itself.";
    yield { word: "No forecast", tone: "warn", title: "No forecast has been issued yet.", text };
  }
  if (issue) yield* issueWarnings(issue, now.horizons.at(-1).start + now.site.intervalSeconds, time);
}

function* issueWarnings(issue, coversUntil, time) {
  if (time > issue.lateAt) {
    const cause = report
      ? "This is a saved report, which does not renew itself."
      : `The one due at ${moment(issue.nextAt, issue.at)} has not come.`;
    const text = `It was issued on ${fullTime(issue.at)}. ${cause}`;
    yield { word: "Old", tone: "bad", isStale: !report, title: `This forecast is ${age(time - issue.at)} old.`, text };
  }
  if (issue.failure) {
    yield {
      word: "Failed",
      tone: "bad",
      title: `The forecast of ${moment(issue.failure.at, issue.at)} failed.`,
      text: issue.failure.reason,
    };
  }
  if (issue.status !== "ok") {
    yield {
      word: "Degraded",
      tone: "warn",
      title: "This forecast is degraded.",
      text: `${capital(issue.reason ?? "no reason was given")}.`,
    };
  }
  if (time < issue.at - CLOCK_SLACK_SECONDS) {
    const text = `The forecast was issued ${age(issue.at - time)} after its time, so its age cannot be told.`;
    yield { word: "Check clock", tone: "warn", title: "This device's clock is behind.", text };
  }
  if (report?.at >= issue.nextAt) {
    yield {
      tone: "warn",
      title: `There is no forecast for ${fullTime(report.at)}.`,
      text: "This is the newest one before it.",
    };
  }
  if (coversUntil <= time && time < issue.nextAt) {
    yield {
      word: "Closed",
      title: "The service has ended for the day.",
      text: `The next forecast is due at ${moment(issue.nextAt, time)}.`,
    };
  }
}

function issueLine({ at, mode, model }, time) {
  const when = Math.abs(time - at) > LONG_AGO_SECONDS ? fullTime(at) : clock(at);
  return `Issued ${when}${time >= at ? `, ${age(time - at)} ago` : ""} · ${model}${mode === "live" ? "" : ` · ${mode}`}`;
}

export function showFreshness(now) {
  const time = Date.now() / 1000;
  const found = [...warnings(now, time)];
  if (!now && !found.length) return;
  const { word, tone = "" } =
    found.find((warning) => warning.word) ?? (report ? { word: "Report" } : { word: "Live", tone: "ok" });
  Object.assign(byId("state-word"), { textContent: word, className: `chip ${tone}` });
  document.body.toggleAttribute(
    "data-stale",
    found.some((warning) => warning.isStale),
  );
  const banners = found.map(({ tone, title, text }) => html("p", { class: tone }, html("b", {}, title), " ", text));
  // A screen reader says the banners again whenever they are replaced.
  if (banners.map((banner) => banner.textContent).join("") !== byId("banners").textContent) fill("banners", banners);
  if (!now) return;
  byId("issued").textContent = now.issue ? issueLine(now.issue, time) : "";
  if (report) return;
  byId("clock").textContent = clock(time);
  document.title = `${word} · ${now.site.name}`;
}
