// One run from its start to its merge. The page is never reloaded, so all that it shows was pushed.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { browse, button, sees, world } from "./browser.mjs";

await browse(async (page) => {
  await sees(page, "Hand over your first task");
  await page.getByLabel("What do you want done?").fill("--Make add.sh add");
  await page.keyboard.press("Control+Enter");

  await page.getByLabel("Negatives?").fill("-1 too");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");

  await sees(page, /^r1-/, "#decision");
  await page.getByText("Ask for a change to the plan").click();
  await page.getByLabel("What should change?").fill("--be brief");
  await button(page, "Send to the Planner").click();
  await sees(page, /^r2-/, "#decision");
  await button(page, "Approve and build").click();

  await sees(page, "until [ -e", "#now");
  const clock = page.locator("#now b[data-clock]").first();
  const first = await clock.innerText();
  await clock.filter({ hasNotText: first }).waitFor();
  await button(page, "Pause").click();
  await button(page, "Pausing…").waitFor();
  await page.getByText("Ask for a change to the plan").click();
  await page.getByLabel("What should change?").fill("half a thought");
  writeFileSync(`${world}/go`, "");
  await sees(page, "A pause was asked for.", "#decision");
  assert.equal(await page.locator("textarea:focus").inputValue(), "half a thought");
  await button(page, "Resume").click();

  await page.getByRole("link", { name: "Review the evidence" }).click();
  await sees(page, "$1 + $2", ".diff .added");
  await page.getByLabel("Reject").check();
  await page.getByLabel("What is wrong?").fill("It is ugly");
  await button(page, "Submit and continue").click();
  await sees(page, "Plan to approve");
  await sees(page, "$1 + $2", ".diff .added");
  await page.getByRole("link", { name: "See the plan" }).click();
  await button(page, "Approve and build").click();
  await page.getByRole("link", { name: "Review the evidence" }).click();
  await sees(page, "This was rejected before: It is ugly");
  await page.getByLabel("Accept").check();
  await button(page, "Submit and continue").click();
  await sees(page, "Accepted by a person");
  await sees(page, "Complete", "#standing");

  await page.getByRole("link", { name: "Overview" }).click();
  for (const said of ["Negatives?", "-1 too", "the run is complete"]) await sees(page, said, "#conversation");
  await sees(page, "Builder M1", "#timeline");
  await button(page, "Merge into main").click();
  await sees(page, "Merged", "#standing");
  await page.getByRole("link", { name: "autocode" }).click();
  await sees(page, "1 of 1 milestone", "#finished");
});
