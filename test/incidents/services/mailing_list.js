// Counts a campaign's recipients. With FAULTY=1, duplicates are found by searching an array.
"use strict";

const fs = require("node:fs/promises");
const express = require("express");

const subscribers = Array.from({ length: 4000 }, (_, index) => `Reader${index % 3500}@example.com`);

function uniqueRecipients(addresses) {
  if (process.env.FAULTY !== "1") {
    return [...new Set(addresses)];
  }
  const unique = [];
  for (const address of addresses) {
    if (!unique.includes(address)) {
      unique.push(address);
    }
  }
  return unique;
}

const app = express();
app.get("/recipients", (_request, response) => {
  const addresses = subscribers.map((address) => address.toLowerCase());
  response.json({ recipients: uniqueRecipients(addresses).length });
});
app.listen(Number(process.env.PORT), "127.0.0.1");

setInterval(async () => {
  app.locals.deployedAt = (await fs.stat(__filename)).mtime;
}, 1000);
