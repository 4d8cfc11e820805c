// At a phone's width, two tasks are queued, their plans are approved one after the other, and both land.

import assert from "node:assert/strict";
import { at, browse, button, link, sees } from "./browser.mjs";

await browse(async (page) => {
  await page.setViewportSize({ width: 375, height: 700 });
  await page.getByRole("link", { name: "Queue", exact: true }).click();
  await page.waitForURL(at("/queue"));
  await page.getByLabel("What do you want done?").fill("one");
  await button(page, "Add it to the queue").click();
  await sees(page, "It waits for its turn.", "#task-T1");
  await page.getByLabel("What do you want done?").fill("two");
  await page.getByLabel("Start from the result of").selectOption("T1");
  await button(page, "Add it to the queue").click();
  await sees(page, "After T1", "#task-T2");

  await page.goto(link);
  await button(page, "Run the queue").click();
  await sees(page, /It is not running\.\s+2 tasks need you/, "#standing");
  await page.getByRole("link", { name: "Go through 2" }).click();
  for (const id of ["T1", "T2"]) {
    await sees(page, `The queue builds it, as ${id}.`, "#decision");
    await page.getByText("Live", { exact: true }).waitFor({ state: "attached" });
    await button(page, "Approve, and see the next").click();
  }

  await page.getByLabel("Land each finished run on my branch").check();
  await page.getByText("Live", { exact: true }).waitFor({ state: "attached" });
  await button(page, "Run the queue").click();
  await sees(page, /Every task is done\.\s+It has cost \$2\.50/, "#standing");
  assert.equal(await page.locator("#landed li").count(), 2);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth > innerWidth), false);
});
