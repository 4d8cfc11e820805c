// A branch is adopted by a quick run, whose follow-up changes what an old test expects. The follow-up is taken back
// to its start and built again, and both are merged from one page.

import assert from "node:assert/strict";
import { browse, button, link, sees } from "./browser.mjs";

await browse(async (page, problems) => {
  await page.getByLabel("What do you want done?").fill("Make add add");
  await page.getByLabel("A small change").check();
  await page.getByText("Options").click();
  await page.getByLabel("Start from").fill("theirs");
  await page.getByLabel("What do you want done?").press("Control+Enter");
  await sees(page, "Complete", "#standing");

  await page.getByLabel("What next?").fill("Now add one to a sum with zero");
  await page.getByLabel("A small change").check();
  await button(page, "Follow up").click();
  await sees(page, "New: self.assertEqual(calc.add(4, 0), 5)", "#decision");
  assert.doesNotMatch(await page.locator("#decision").innerText(), /--[a-z]|PAUSED_/);
  await button(page, "Keep the old test").waitFor();
  await button(page, "Accept the change").click();

  await sees(page, "Complete", "#standing");
  await page.getByText("Go back to a checkpoint").click();
  await page.getByLabel("Checkpoint").selectOption("Before any Builder");
  await button(page, "Go back").click();
  await sees(page, "The run is back at the checkpoint start", "#decision");
  await button(page, "Resume").click();

  await page.getByRole("link", { name: "See the evidence" }).click();
  await button(page, "Merge into main").click();
  await sees(page, "Merged", "#standing");

  // From here on, every request carries a token that the dashboard does not know.
  await page.goto(link);
  await page.getByLabel("What do you want done?").fill("half a thought");
  await page.route("**/*", (route) => {
    const headers = { ...route.request().headers(), authorization: "Bearer expired" };
    return route.continue({ headers });
  });
  const refreshed = page.waitForResponse((response) => response.url() === link);
  await page.getByLabel("What do you want done?").press("Control+Enter");
  await sees(page, "out of date", "#refusal");
  await refreshed;
  // A second request takes longer than the page needs to act on the first.
  await page.evaluate('fetch("/assets/style.css").then((response) => response.text())');
  assert.equal(await page.getByLabel("What do you want done?").inputValue(), "half a thought");
  for (const problem of problems.splice(0)) assert.match(problem, /401/);
});
