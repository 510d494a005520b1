// The shop's pages: asks the search for products, and renders them. Arguments: its own port and that of the search.
'use strict';

const crypto = require('node:crypto');
const http = require('node:http');

const [port, searchPort] = process.argv.slice(2).map(Number);
const agent = new http.Agent({ keepAlive: true });
const money = new Intl.NumberFormat('en', { style: 'currency', currency: 'EUR' });

async function search(query) {
  const response = await new Promise((resolve, reject) =>
    http.get({ host: '127.0.0.1', port: searchPort, path: `/search/${query}`, agent }, resolve).on('error', reject),
  );
  const chunks = [];
  for await (const chunk of response) chunks.push(chunk);
  return JSON.parse(Buffer.concat(chunks).toString());
}

function card({ id, title, price }) {
  const heading = title.replace(/\b\w/g, (letter) => letter.toUpperCase());
  return `<li><a href="/page/${id}?from=${encodeURIComponent(title)}">${heading}</a> ${money.format(price)}</li>`;
}

async function answer(request, response) {
  const products = await search(request.url.split('/').pop());
  products.sort((a, b) => a.title.localeCompare(b.title));
  const page = `<!doctype html><title>Shop</title><ul>${products.map(card).join('\n')}</ul>`;
  response.writeHead(200, { 'Content-Type': 'text/html', ETag: crypto.createHash('sha1').update(page).digest('hex') });
  response.end(page);
}

http
  .createServer((request, response) => answer(request, response).catch(() => response.writeHead(502).end()))
  .listen(port, '127.0.0.1', () => console.log('ready'));
