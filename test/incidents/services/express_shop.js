// A shop in Express, with a periodic job. Its search copies the whole catalogue when FAULTY is 1.
const express = require("express");

const catalogue = Array.from({ length: 8000 }, (_, id) => ({ id, name: `item ${id}`, tags: ["a", "b", "c"] }));

function searchCatalogue() {
  const items = process.env.FAULTY === "1" ? JSON.parse(JSON.stringify(catalogue)) : catalogue;
  return items.slice(0, 10);
}

setInterval(() => process.memoryUsage(), 100);
express()
  .get("/search", (request, response) => response.json(searchCatalogue()))
  .listen(Number(process.env.PORT), "127.0.0.1");
