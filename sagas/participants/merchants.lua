-- The merchants' inboxes. A notice cannot be unsent, so this participant has no `state` to restore.
-- Idempotent by a unique business key: there is one notice for each transaction.

local argument = require "argument"
local saga = require "saga"

return saga.participant "merchants" {
  barrier = false,
  schema = [[ create table notice (txn text primary key, merchant text not null, order_id text not null); ]],

  ["POST /notices"] = function(request, db)
    local notice = argument(request)
    db:run(
      "insert into notice values (?, ?, ?) on conflict do nothing",
      notice.txn,
      notice.merchant,
      notice.order
    )
  end,

  ["GET /notices"] = function(request, db)
    return db:rows(
      "select order_id, txn from notice where merchant = ? order by rowid",
      request.query.merchant
    )
  end,
}
