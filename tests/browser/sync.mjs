// At a phone's width, a finished run is moved onto a branch that has gone on, and is then merged.

import { at, browse, button, sees } from "./browser.mjs";

await browse(async (page) => {
  await page.setViewportSize({ width: 375, height: 700 });
  await page.goto(at(`/runs/${process.argv[4]}`));
  await page.getByText("Live", { exact: true }).waitFor({ state: "attached" });
  const answer = page.waitForResponse((response) => response.request().method() === "POST");
  await button(page, "Sync with the branch").click();
  await answer;
  await page.reload();
  await button(page, "Merge into main").click();
  await sees(page, "Merged", "#standing");
});
