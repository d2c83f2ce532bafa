// The demonstration shop. Its form and its WebMCP tools fill the same basket, which is kept in the browser.
const form = document.querySelector("form");
const FLOURS = [...form.elements.flour.options].map((option) => option.value);
const basket = JSON.parse(localStorage.getItem("basket") ?? "{}");

function showBasket() {
  const total = Object.values(basket).reduce((sum, bags) => sum + bags, 0);
  const lines = Object.entries(basket).map(([flour, bags]) => `${bags} × ${flour} flour`);
  const text = total ? `Basket: ${total} item${total > 1 ? "s" : ""} (${lines.join(", ")})` : "The basket is empty.";
  document.querySelector("[role=status]").textContent = text;
  return text;
}

function add({ flour, bags }) {
  basket[flour] = (basket[flour] ?? 0) + Number(bags);
  localStorage.setItem("basket", JSON.stringify(basket));
  return showBasket();
}

showBasket();
form.addEventListener("submit", (event) => {
  event.preventDefault();
  add(Object.fromEntries(new FormData(form)));
});

await document.modelContext?.registerTool({
  name: "add_to_basket",
  description: "Put bags of flour in the basket, and return its contents.",
  inputSchema: {
    type: "object",
    properties: { flour: { type: "string", enum: FLOURS }, bags: { type: "integer", minimum: 1 } },
    required: ["flour", "bags"],
  },
  annotations: { readOnlyHint: false },
  execute: add,
});
await document.modelContext?.registerTool({
  name: "view_basket",
  description: "Return the contents of the basket.",
  annotations: { readOnlyHint: true },
  execute: showBasket,
});
