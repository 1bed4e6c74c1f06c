// Stands in for a shop's database. Every customer has bought the same two things.

const PURCHASES = [
  { order: 'A-1001', item: 'Kettle', price: '$40' },
  { order: 'A-1002', item: 'Teapot', price: '$25' },
];

export class Shop {
  /** @type {{ customerId: string, order: string }[]} */
  refunds = [];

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
