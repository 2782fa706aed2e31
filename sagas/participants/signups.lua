-- The sender of a transactional message. Its transaction and the run's question race for one row, so
-- a transaction that has been reported as aborted can never commit.

local saga = require "saga"

return saga.participant "signups" {
  barrier = false,
  schema = [[
    create table member (name text primary key);
    create table verdict (id text primary key, verdict text not null);
  ]],
  state = function(db) return db:rows "select * from member order by name" end,

  ["POST /members"] = function(request, db)
    if
      db:run("insert or ignore into verdict values (?, 'commit')", request.body.transaction) == 0
    then
      saga.reject("too_late", "this transaction is over")
    end
    db:run("insert into member values (?)", request.body.member)
  end,

  ["POST /verdicts"] = function(request, db)
    db:run("insert or ignore into verdict values (?, 'abort')", request.body.transaction)
    return db:row("select verdict from verdict where id = ?", request.body.transaction)
  end,
}
