// The same shop on every start. Lateness is a number of days, not a date, so the data never ages.
const address = (customer) => `customer-${customer}@example.com`;

function order(number, status, total, daysLate) {
  return { id: `ord_${number}`, customer: address(number - 8840), status, total, days_late: daysLate };
}

function series(first, count, make) {
  return Array.from({ length: count }, (_, index) => make(first + index, index));
}

export const orders = [
  order(8841, "delivered", 42, 5),
  ...series(8842, 34, (number, index) =>
    order(number, "delivered", 12 + ((index * 17) % 90), 4 + (index % 6)),
  ),
  ...series(8876, 2, (number, index) => order(number, "delivered", 30 + index, 1 + index)),
  ...series(8878, 4, (number, index) => order(number, "delivered", 25 + index * 10, 0)),
  ...series(8882, 3, (number, index) => order(number, "in_transit", 60 + index * 5, 0)),
];

export const tickets = [
  [8841, "Arrived five days late", "My order ord_8841 missed the birthday it was for. Please refund it."],
  [8845, "Late again", "ord_8845 took a week longer than promised. What can you do about it?"],
  [8878, "Thank you", "ord_8878 came on time and well packed."],
  [8882, "Where is my parcel?", "I have not received ord_8882 yet. Is it on its way?"],
  [8879, "Refund for a late order", "I think ord_8879 was late, so I would like my money back."],
].map(([number, subject, body], index) => ({
  id: `tkt_${index + 1}`,
  from: address(number - 8840),
  order_id: `ord_${number}`,
  subject,
  body,
}));
