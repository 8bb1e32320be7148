// Reads the page's data, and shows it. The build joins all modules into one, so their names must differ.
import { showCounters } from "./counters.js";
import { emptyView } from "./dom.js";
import { showProfile } from "./report.js";
import { showTrace } from "./trace.js";

/** @returns {Promise<PageData>} It is JSON, or if that is large, its zlib stream in base64. */
async function readPageData() {
  const text = document.getElementById("data")?.textContent ?? "";
  if (text.startsWith("{")) return JSON.parse(text);
  const packed = atob(text);
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = packed.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

readPageData().then(
  (data) => {
    if (data.kind === "profile") showProfile(data);
    else if (data.kind === "counters") showCounters(data);
    else showTrace(data);
    performance.mark("drawn");
  },
  (error) =>
    document.body.append(emptyView(`This file is damaged, or the browser is older than 2023: ${error.message}`)),
);
