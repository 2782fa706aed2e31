-- The merchants' inboxes. A notice cannot be unsent, so this participant has no `state` to restore.

local saga = require "saga"

return saga.participant "merchants" {
  schema = [[ create table notice (merchant text not null, order_id text not null, txn text not null); ]],

  ["POST /merchants/{id}/notices"] = function(request, db)
    db:run(
      "insert into notice values (?, ?, ?)",
      request.path.id,
      request.body.order,
      request.body.txn
    )
  end,

  ["GET /merchants/{id}/notices"] = function(request, db)
    return db:rows(
      "select order_id, txn from notice where merchant = ? order by rowid",
      request.path.id
    )
  end,
}
