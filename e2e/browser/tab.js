// What the Go tests ask of a page. It is evaluated in every document, and changes none.
globalThis.tab = {
  // A page has settled once it has loaded, and is not the one that a click has left.
  settled: () => document.readyState === "complete" && !document.body.left && !document.documentElement.classList.contains("busy"),

  named(element) {
    const own = element.matches("label") ? (element.querySelector("span")?.firstChild ?? element) : element.firstChild;
    return own?.textContent.trim();
  },

  // aim returns the middle of the control with this text. If a live part moves
  // before the click comes, the click is stopped and counts as missed.
  aim(text, leaves) {
    const controls = "main :is(a, button, summary, label), header :is(a, button)";
    const target = tab.settled() && [...document.querySelectorAll(controls)].findLast((e) => tab.named(e) === text && e.checkVisibility());
    if (!target) return null;
    target.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    tab.hit = false;
    addEventListener("click", (tab.judge ??= (event) => {
      const control = event.target.closest(controls);
      tab.hit = !!control && tab.named(control) === tab.text;
      if (tab.hit) document.body.left = tab.leaves;
      else event.preventDefault(), event.stopImmediatePropagation();
    }), { capture: true, once: true });
    Object.assign(tab, { text, leaves });
    const box = target.getClientRects()[0];
    return [box.x + box.width / 2, box.y + box.height / 2];
  },

  // contents includes what is folded away, and what fields hold.
  contents: () => [document.body.textContent, ...[...document.querySelectorAll("input")].map((e) => e.value)].join("\n"),

  // audit returns axe's serious and critical findings, by all its rules or by these.
  async audit(rules) {
    for (const details of document.querySelectorAll("details")) details.open = true;
    const { violations } = await axe.run(document, { runOnly: rules ?? undefined, resultTypes: ["violations"], preload: false });
    return violations
      .filter((v) => ["serious", "critical"].includes(v.impact))
      .map((v) => `${v.id}: ${v.nodes[0].html.slice(0, 200)}: ${v.nodes[0].failureSummary}`);
  },
};
