// At a phone's width, a task is added to a queue whose two others have landed. It is taken out, and those are cleared.

import { at, browse, button, sees } from "./browser.mjs";

await browse(async (page) => {
  await page.setViewportSize({ width: 375, height: 700 });
  await page.goto(at("/queue"));
  await page.getByLabel("What do you want done?").fill("three");
  await button(page, "Add it to the queue").click();
  await sees(page, "It waits for its turn.", "#task-T3");
  await page.getByText("Take tasks out").click();
  await button(page, "Take it out").click();
  await page.locator("#task-T3").waitFor({ state: "detached" });
  await page.reload();
  await page.getByText("Take tasks out").click();
  await button(page, "Clear the finished ones").click();
  await page.locator("#landed").waitFor({ state: "detached" });
});
