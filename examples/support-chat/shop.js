// Stands in for a shop that has an API, and a key to it for each customer. Every customer has bought
// the same two things.

import { randomUUID } from 'node:crypto';

import express from 'express';

const PURCHASES = [
  { order: 'A-1001', item: 'Kettle', price: '$40' },
  { order: 'A-1002', item: 'Teapot', price: '$25' },
];

export class Shop {
  /** @type {{ customerId: string, order: string }[]} */
  refunds = [];
  #keys = new Map();
  #customers = new Map();

  keyOf(customerId) {
    const key = this.#keys.get(customerId) ?? `shop_${randomUUID()}`;
    this.#keys.set(customerId, key);
    this.#customers.set(key, customerId);
    return key;
  }

  /** The key alone says who the customer is. Neither the model nor the page can change it. */
  api() {
    const router = express.Router();
    router.use((request, response, next) => {
      request.customerId = this.#customers.get(request.get('x-api-key'));
      if (request.customerId) next();
      else response.status(401).type('text').send('The key is not valid.');
    });
    router.post('/orders', ({ customerId }, response) => response.json(this.ordersOf(customerId)));
    router.post('/refund', express.json(), ({ customerId, body }, response) => {
      response.type('text').send(this.refund(customerId, body.arguments.order));
    });
    return router;
  }

  ordersOf(customerId) {
    const refunded = this.refunds.filter((refund) => refund.customerId === customerId);
    return PURCHASES.map((purchase) => ({
      ...purchase,
      refunded: refunded.some(({ order }) => order === purchase.order),
    }));
  }

  /** Gives what the model is told. The amount is the shop's own figure, never an argument. */
  refund(customerId, order) {
    const found = this.ordersOf(customerId).find((purchase) => purchase.order === order);
    if (!found) return 'The customer has no such order.';
    if (found.refunded) return 'That order was already refunded.';
    this.refunds.push({ customerId, order });
    return `Refunded ${found.price} for the ${found.item}.`;
  }
}
