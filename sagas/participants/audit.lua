-- Subscribes to routing slips. Events may come in any order, and `seq` gives theirs.

local saga = require "saga"

return saga.participant "audit" {
  schema = [[ create table event (slip text not null, seq integer not null, type text not null, activity text); ]],

  ["POST /events"] = function(request, db)
    local event = request.body
    db:run(
      "insert into event values (?, ?, ?, ?)",
      event.slip,
      event.seq,
      event.type,
      event.activity
    )
  end,

  ["GET /events"] = function(request, db)
    return db:rows(
      "select type, activity from event where slip = ? order by seq, type",
      request.query.slip
    )
  end,
}
