// Stopped runs, each led on by the form that its stop shows.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { browse, button, link, sees, world } from "./browser.mjs";

await browse(async (page, problems) => {
  const open = async (task) => {
    await page.goto(link);
    await page.locator("#needs_you .task").getByText(task).click();
  };
  await sees(page, "6 runs need you.");

  await open("Spends");
  await page.getByLabel("Cost cap in USD").fill("0.01");
  await page.getByText("Raise another limit").click();
  await page.getByLabel("Iterations").fill("1.5");
  await button(page, "Resume").click();
  await sees(page, "--max-iterations", "#refusal");
  assert.match(problems.pop(), /400/);
  await page.getByLabel("Iterations").fill("");
  await page.getByLabel("Cost cap in USD").fill("7.5");
  await button(page, "Resume").click();
  await sees(page, "Complete", "#standing");
  await sees(page, "of $7.50", "#budgets");

  await open("Builds two");
  for (const lane of ["Builder M1", "Builder M2"]) await sees(page, lane, "#timeline");
  assert.equal(await page.locator(".graph .node").count(), 2);
  assert.ok(await page.getByLabel("Retry Builder M2").isChecked());
  await page.getByLabel("Retry Builder M2").uncheck();
  await button(page, "Resume").click();
  await sees(page, "the run is still stopped", "#refusal");
  await page.getByLabel("Retry Builder M2").check();
  await page.getByText("Use another model or engine", { exact: true }).click();
  await page.getByLabel("For Every role").selectOption("builder");
  await page.getByLabel("Model", { exact: true }).fill("another");
  await button(page, "Resume").click();
  await sees(page, "Complete", "#standing");

  await open("Was edited");
  await button(page, "Check it again").click();
  await sees(page, "This needs your own review");

  await open("Recommends");
  await button(page, "Accept the recommended revision").click();
  await sees(page, "No longer as it was approved", "#decision");

  await open("Redrafts");
  await page.getByText("Ask for a change to the plan").click();
  await page.getByLabel("What should change?").fill("Again");
  await button(page, "Send to the Planner").click();
  await sees(page, "Planner", "#now");
  await page.getByText("Ask for a change to the plan").click();
  await page.getByLabel("What should change?").fill("half a thought");
  writeFileSync(`${world}/go`, "");
  await sees(page, /^r2-/, "#decision");
  assert.equal(await page.locator("textarea:focus").inputValue(), "half a thought");

  await open("Asks");
  await page.getByLabel("What should the agents know?").fill("Use a plus");
  await button(page, "Resume").click();
  await sees(page, "Complete", "#standing");
});
