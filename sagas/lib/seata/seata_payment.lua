-- What seata_payment.json cannot say for itself.

return {
  timeout = "5s",
  examples = {
    { input = { order_id = "S-{n}", customer = "alice", merchant = "bookshop", amount = 1999 } },
  },
}
