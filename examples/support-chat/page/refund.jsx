import { useEffect, useState } from 'react';

/** Asks the customer to confirm a refund, with the item and the amount that the shop has for it. */
export function Refund({ order, onRefund, onKeep }) {
  const [orders, setOrders] = useState();
  useEffect(() => {
    fetch('/api/orders')
      .then((response) => response.json())
      .then(setOrders, () => setOrders([]));
  }, []);

  if (!orders) return null;
  const found = orders.find((purchase) => purchase.order === order);
  const what = found ? `${found.price} for the ${found.item} (order ${order})` : `order ${order}`;
  return (
    <fieldset>
      <legend>Refund {what}?</legend>
      <button onClick={onRefund}>Refund</button>
      <button onClick={onKeep}>Keep it</button>
    </fieldset>
  );
}
